/* The paths that git will not write, lest a patch reach the repository's own files. */
#pragma once

#include "base/base.h"

/* Covers what NTFS and HFS+ take for the same name, since a patch may be applied anywhere. */
bool git_refuses_path(const char *relative_path, bool is_link);
