/* The default hide rules. Each list ends with NULL, and the last rule that matches decides. */
#pragma once

#include "base/files.h"

/* Files of a project's own. See HIDE_SECRET. */
extern const char *const names_of_secrets[];
/* What tools obey without being asked. See HIDE_LOGIN. */
extern const char *const names_of_logins[];

/* Adds the names of which this may be a backup or an editor's copy, as "x~", "#x#", ".x.swp" and "x.bak" are.
 */
void list_originals(const char *name, struct strings *originals);
bool is_name_or_copy_of(const char *name, const char *original);
