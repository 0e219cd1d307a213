#include "tests/fuzz/cell/jail.h"

#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/fuzz/cell/root.h"

#define JAIL "/mnt"
#define NAMESPACES (CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWNS)

static int host_root, start;

/* A process that has threads cannot make a user namespace, and libFuzzer starts one. */
__attribute__((constructor)) static void make_jail(void)
{
	const uid_t uid = geteuid();
	const gid_t gid = getegid();
	int status;
	if (unshare(NAMESPACES))
		_exit(EXIT_SKIPPED);
	const pid_t child = fork();
	if (child)
		_exit(waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status)
									       : EXIT_FAILURE);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	start = open(".", O_PATH | O_CLOEXEC);
	host_root = open("/", O_PATH | O_CLOEXEC);
	if (!root_enter(uid, gid))
		_exit(EXIT_SKIPPED);
	REQUIRE(mkdir("/image", 0755) == 0 && fchdir(host_root) == 0 && chroot(".") == 0);
	REQUIRE(mount("/tmp", JAIL, NULL, MS_MOVE, NULL) == 0);
	REQUIRE(mount(JAIL "/proc", "/proc", NULL, MS_BIND, NULL) == 0 && fchdir(start) == 0);
}

void jail_enter(void)
{
	REQUIRE(chroot(JAIL) == 0 && chdir("/") == 0);
}

void jail_face_outward(void)
{
	REQUIRE(fchdir(start) == 0);
}

void jail_leave(void)
{
	REQUIRE(fchdir(host_root) == 0 && chroot(".") == 0 && fchdir(start) == 0);
}
