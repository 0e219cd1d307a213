/*
 * Before commit cce436aafc2a (Linux 6.18), a signal that comes just as a notification is received can make
 * the kernel drop the reply. The task then looks as if its call had never been received, and makes it again.
 * So each task's last reply is remembered, and given again.
 *
 * A program may also make the same call twice. Notifications are numbered, and one that a signal takes back
 * leaves a gap: with no gap since the reply, the reply was lost. A gap may be another task's, so after one
 * the next replies are sent in a slower way that cannot lose them.
 *
 * On Arm, a task that is about to make a call looks just like one that is to make it again. So there, every
 * reply to a call with effects is sent in the slower way, unless the host has the fix.
 */
#pragma once

#include "emulation/core/call.h"
#include "supervisor/trap/tracee.h"

/* For every notification, in the order in which they are received. */
void lost_replies_note_id(uint64_t id);
/* Just before a reply is sent. */
void lost_reply_prepare(const struct call *call, struct verdict verdict);
/* At a stop of a task whose call may have been interrupted. */
void lost_reply_suspect(struct task *task, const registers *values);
/* True if this call has been made and answered already, with `*result`. */
bool lost_reply_take(const struct call *call, long *result);
/* The task will not make that call again. */
void lost_reply_forget(struct task *task);
