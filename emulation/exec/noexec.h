/*
 * The kernel maps no code from a mount with noexec, which may hold the state directory or the workspace. The
 * guest would only see a crash or a puzzling error, so these put the cause among its denials.
 */
#pragma once

#include "emulation/core/task.h"

/* `fd` is what would be mapped for `node`. EACCES if it cannot be. */
int noexec_check_program(const struct task *task, struct vfs_node *node, int fd);
/* At any open. It still succeeds, since only a mapping will fail. */
void noexec_note_open(struct task *task, struct vfs_node *node, struct vfs_opened opened, int flags);
