/*
 * exec. The program may exist only in the VFS, so the call is rewritten to run the loader, which then asks
 * for the program. All that could make that exec fail is checked first; swaps.h has what happens otherwise.
 */
#pragma once

#include "emulation/core/call.h"
#include "emulation/exec/state.h"
#include "guest/protocol.h"

#define MAX_AUXILIARY_ITEMS 64

/* Lets the kernel run the exec. `completion` has to catch whatever a swap has made of it. */
struct verdict exec_continue(struct call *call, uint64_t path, exec_completion *completion);
/* For the tracer, at the exec event. */
struct task *exec_completed(struct task *task);
/* For a completion: EPERM unless the image is that loader, started by that path. */
int exec_check_loader(const struct task *task, struct file_id loader, struct short_text started_as);
/* For one that has found `err`. Gives the task. */
struct task *exec_stop_image(struct task *task, int err);

/* requests.c: a prctl with PRCTL_TRAPBOX. */
static inline bool is_guest_request(const struct call *call, uint64_t request)
{
	return call->number == SYS_prctl && arg_int(call, 0) == PRCTL_TRAPBOX && call->args[1] == request;
}

bool exec_serve_request(struct call *call, struct verdict *verdict);
/* Whether the loader says that it has started the program. */
bool exec_has_started(const struct task *task);
/* Appends the program's auxiliary vector, which is not the kernel's. It may be anything that the task wrote.
 */
int exec_read_auxiliary(const struct task *task, struct buffer *out);
/* 0 if REQUEST_PLAN can be served; else its result. */
int plan_request_check(const struct call *call);
/* Writes the plan for a loader that gets the descriptors in another way. */
int plan_request_write(const struct call *call);
