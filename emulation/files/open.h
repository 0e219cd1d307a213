/* What sys_open.c shares with the FIFO and terminal code. */
#pragma once

#include "emulation/core/call.h"

/* Records that `opened` is `node`, and answers with it. Closes it in any case. */
struct verdict reply_opened(const struct call *call, struct vfs_node *node, struct vfs_opened opened,
			    int flags);
/* Waits for the other end, unless `flags` say otherwise. */
struct verdict fifo_open(const struct call *call, struct vfs_node *node, int flags);
/* If so, opening it for writing gives ETXTBSY. */
bool program_is_running(struct sandbox *sandbox, const struct vfs_node *node);
