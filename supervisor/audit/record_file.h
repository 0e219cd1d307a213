/* The host files that trapbox writes about a guest, which must be out of that guest's reach. */
#pragma once

#include "supervisor/view/view.h"

/*
 * Opens `path` for appending, and hides it if a mount would show it. Call between view_plan() and
 * view_mount(). `option` names it in errors, which are reported.
 */
int record_file_open(struct view *view, const char *option, const char *path);
/* Empties a regular file, unless it is also our stdout or stderr. */
int record_file_clear(int fd);
