/* The files of a cell. Only its own process calls these. */
#pragma once

#include "tests/fuzz/fuzz.h"

/* `uid` and `gid` are ours outside the cell. False if the host does not allow it. */
bool root_enter(uid_t uid, gid_t gid);
void root_furnish(const struct buffer *puppet, unsigned scene_count);
/* A text that changes if any file does that the guest must not change. */
struct buffer root_fingerprint(unsigned scene_count);
