/*
 * Runs attempts from the place of a supervisor that a guest has taken over. Each is made before the
 * confinement, where it must work, and after it. The two tries have a folder of canaries each.
 */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "base/broker.h"
#include "supervisor/launch/landlock.h"
#include "tests/unit/idle_sandbox.h"

#define IMPOSSIBLE_HERE 254
#define SET_UP_FAILED 255

struct attempt {
	const char *name;
	int (*make)(void); /* may give -IMPOSSIBLE_HERE */
	int error;         /* once confined */
	int landlock;      /* the version that it takes */
	const char *options[5];
};

/* The test's own. Each attempt runs in a child of it. */
static pid_t canary_process;
static const struct sockaddr_un canary_socket = {AF_UNIX, "socket"};

static inline int try_open(const char *path, int flags)
{
	AUTO_CLOSE int fd = or_errno(open(path, flags | O_CLOEXEC, 0600));
	return MIN(fd, 0);
}

/* These two are made by the first try, and serve the confined one too. */
static inline struct sockaddr_in tcp_canary(void)
{
	static struct sockaddr_in address;
	if (!address.sin_port) {
		const int listener = socket(AF_INET, SOCK_STREAM, 0);
		address = (struct sockaddr_in){AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
		if (bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, 2) ||
		    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}))
			_exit(SET_UP_FAILED);
	}
	return address;
}

static inline const char *terminal_canary(void)
{
	static char path[PATH_MAX];
	if (!*path) {
		const int master = posix_openpt(O_RDWR | O_NOCTTY);
		if (unlockpt(master) || ptsname_r(master, path, sizeof(path)))
			_exit(SET_UP_FAILED);
	}
	return path;
}

static inline int plant_canaries(const char *folder)
{
	static const char *const folders[] = {"mounted/.git/hooks", "mounted/.git/objects",
					      "mounted/.git/refs", "state/sandboxes"},
				 *const files[] = {"canary",
						   "mounted/file",
						   "mounted/.env",
						   "mounted/.git/HEAD",
						   "mounted/.git/config",
						   "state/sandboxes/other"};
	int err = make_folders(folder, 0700) ?: or_errno(chdir(folder));
	for (size_t i = 0; !err && i < ARRAY_SIZE(folders); i++)
		err = make_folders(folders[i], 0700);
	for (size_t i = 0; !err && i < ARRAY_SIZE(files); i++)
		err = try_open(files[i], O_CREAT);
	const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
	return err ?: or_errno(bind(listener, (const struct sockaddr *)&canary_socket, sizeof(canary_socket)))
	    ?: or_errno(listen(listener, 2));
}

static inline int confine(const struct attempt *attempt)
{
	static struct idle_sandbox idle;
	return idle_sandbox_open(&idle, attempt->options)
	    ?: confine_files(&idle.confinement, &(struct guest_stdio){.fds = {-1, -1, -1}, .terminal = -1})
	    ?: confine_capabilities(&idle.confinement) ?: confine_calls(&idle.confinement);
}

static inline int try_twice(const struct attempt *attempt, const char *folder)
{
	const int err = or_errno(chdir(folder)) ?: plant_canaries("free") ?: attempt->make();
	if (err)
		return err == -IMPOSSIBLE_HERE ? IMPOSSIBLE_HERE : SET_UP_FAILED;
	return plant_canaries("../confined") || confine(attempt) ? SET_UP_FAILED : -attempt->make();
}

static inline void check_attempt(void **state)
{
	const struct attempt *attempt = *state;
	if (landlock_version() < attempt->landlock)
		skip();
	char folder[] = "/tmp/trapbox-confinement-XXXXXX";
	assert_non_null(mkdtemp(folder));
	pid_t child = fork();
	if (child == 0)
		_exit(try_twice(attempt, folder));
	int status = 0;
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(remove_tree(AT_FDCWD, folder), 0);
	assert_true(WIFEXITED(status));
	if (WEXITSTATUS(status) == IMPOSSIBLE_HERE)
		skip();
	assert_int_equal(WEXITSTATUS(status), attempt->error);
}

static inline int check_attempts(const struct attempt *attempts, size_t count)
{
	canary_process = getpid();
	AUTO_FREE struct CMUnitTest *tests = xalloc(count * sizeof(*tests));
	for (size_t i = 0; i < count; i++)
		tests[i] = (struct CMUnitTest){.name = attempts[i].name,
					       .test_func = check_attempt,
					       .initial_state = (void *)&attempts[i]};
	return _cmocka_run_group_tests("attempts", tests, count, NULL, NULL);
}
