/*
 * --io proxied: the guest holds no descriptor of a host file. It gets a memfd, one for each file, and its
 * reads and writes trap and run on the supervisor's reactor. The memfd stays empty until the file is mapped.
 *
 * A call that names no such file is continued. If another thread swaps a placeholder in meanwhile, the call
 * reaches only that memfd, with no more rights than the guest was given.
 */
#pragma once

#include "emulation/core/fd/descriptors.h"

/* NULL unless the mode is on. */
SANDBOX_STATE(proxied_io_of, proxied_io, proxied_part)

/* Turns the mode on, before the launch. Reports what fails. */
int proxied_io_start(struct sandbox *sandbox);
/* When no guest is left: writes back what they changed through mappings. Reports what fails. */
int proxied_io_finish(struct sandbox *sandbox);
