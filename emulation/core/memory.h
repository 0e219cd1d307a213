/*
 * The one way in and out of guest memory. Each read copies once and then checks that the call still stands,
 * so the bytes cannot be those of another process. All give EFAULT for a bad address.
 */
#pragma once

#include <sys/uio.h>

#include "emulation/core/call.h"

int guest_read(const struct call *call, uint64_t address, void *data, size_t size);
int guest_write(const struct call *call, uint64_t address, const void *data, size_t size);
/* Returns the length, or ENAMETOOLONG if the string and its NUL need more than `size` bytes. */
int guest_read_string(const struct call *call, uint64_t address, char *text, size_t size);

/* These copy until the first bad address, and return the count of bytes. `guest` holds guest addresses. */
long guest_gather(const struct call *call, const struct iovec *guest, size_t count, void *data, size_t size);
long guest_scatter(const struct call *call, const struct iovec *guest, size_t count, const void *data,
		   size_t size);

/* For a task that the tracer has stopped outside any call. ESRCH if it is dead. */
int task_read(const struct task *task, uint64_t address, void *data, size_t size);
int task_write(const struct task *task, uint64_t address, const void *data, size_t size);
