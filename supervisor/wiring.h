/* The one place that names every part; see emulation/core/parts.h. */
#pragma once

/* Before the first sandbox is made. */
void wire_up(void);
