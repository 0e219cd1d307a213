/* Cases that start as root. Otherwise they are like those in ../cases. */
#pragma once

#include <grp.h>
#include <linux/capability.h>
#include <sys/auxv.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>

#include "../cases/case.h"

/* Ids that mean nothing on the host. */
enum {
	ANN = 54001,
	BOB,
	CAT,
	STAFF,
	GUESTS
};

/* Runs the statement after it in a child, and waits for that. */
#define IN_CHILD() \
	for (pid_t child = start_child(); child == 0 || (SHOW_TEXT(wait_for(child)), false); finish())

static inline void become(uid_t uid, gid_t gid)
{
	MUST(setgroups(0, NULL));
	MUST(setresgid(gid, gid, gid));
	MUST(setresuid(uid, uid, uid));
}
