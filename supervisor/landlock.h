/* Landlock, the second wall. Everything has to hold without it. */
#pragma once

/* 0 if the kernel has none, or it is turned off. */
int landlock_version(void);
/* Denies the calling process every file, TCP, and signals and abstract sockets outside its domain. */
int landlock_deny_all(void);
