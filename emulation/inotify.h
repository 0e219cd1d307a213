/* inotify, fed from the VFS. An instance belongs to the table of guest files. */
#pragma once

#include "emulation/sandbox.h"

/* Call before the VFS is destroyed. */
void inotify_destroy(struct sandbox *sandbox);
