/* The one place that names every part; see emulation/parts.h. */
#pragma once

/* Before the first sandbox is made. */
void wire_up(void);
