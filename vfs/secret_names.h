/* The default hide rules. Each list ends with NULL, and the last rule that matches decides. */
#pragma once

/* Files of a project's own. See HIDE_SECRET. */
extern const char *const names_of_secrets[];
/* What tools obey without being asked. See HIDE_LOGIN. */
extern const char *const names_of_logins[];
