/* What only a debugger needs to know of the registers. */
#pragma once

#include <elf.h>

#include "supervisor/trap/tracee.h"

struct request {
	const struct call *call;
	struct task *task;
	uint64_t address, data;
};

/* These two are as PTRACE_GETREGSET and PTRACE_SETREGSET, on bytes of ours. */
int shown_set_get(const struct task *task, unsigned type, struct iovec *bytes);
int shown_set_set(const struct task *task, unsigned type, struct iovec *bytes);
/* EIO unless it is a request that only this architecture has. */
int serve_own_request(uint64_t name, const struct request *request);

/* sys_ptrace.c. `range` is in the debugger's memory, and is cut to the size of the set. */
int move_registers(const struct request *request, bool sets, uint64_t type, struct iovec *range);

#ifdef __aarch64__
#include "supervisor/debug/arch/aarch64/registers.h"
#else
#include "supervisor/debug/arch/x86_64/registers.h"
#endif
