/* What a supervisor that a guest had taken over could get by forged requests. Before there is a broker, the
 * same request is carried out unchecked. */
#include <signal.h>
#include <stdio.h>

#include "emulation/net/outside/dialer.h"
#include "emulation/net/tcp_maker.h"
#include "tests/unit/attempts.h"
#include "vfs/hiding/host_tree.h"

/* Landlock leaves a supervisor these. */
static int handle(const char *path)
{
	return open(path, HANDLE_FLAGS);
}

static int ask(struct broker_job job, int flags, mode_t mode)
{
	job.request.flags = flags;
	job.request.mode = mode;
	return MIN(broker_ask(&job), 0);
}

static int ask_at(enum broker_order order, const char *folder, const char *name, int flags, mode_t mode)
{
	return ask(broker_job_at(order, handle(folder), name), flags, mode);
}

static int ask_between(enum broker_order order, const char *folder, const char *name, const char *new_folder,
		       const char *new_name)
{
	struct broker_job job = broker_job_at(order, handle(folder), name);
	broker_job_add(&job, handle(new_folder), new_name);
	return ask(job, 0, 0);
}

// clang-format off
#define ATTEMPT(name, request) static int name(void) { return request; }
ATTEMPT(write_mounted, ask_at(BROKER_OPEN, "mounted", "file", O_WRONLY, 0))
ATTEMPT(write_outside, ask_at(BROKER_OPEN, ".", "canary", O_WRONLY, 0))
ATTEMPT(climb_out, ask_at(BROKER_OPEN, "mounted", "../canary", O_WRONLY, 0))
ATTEMPT(open_secret, ask_at(BROKER_OPEN, "mounted", ".env", O_RDWR, 0))
ATTEMPT(write_git_settings, ask_at(BROKER_OPEN, "mounted/.git", "config", O_WRONLY, 0))
ATTEMPT(add_hook, ask_at(BROKER_CREATE, "mounted/.git/hooks", "pre-commit", O_WRONLY, S_IFREG | 0755))
ATTEMPT(create_outside, ask_at(BROKER_CREATE, ".", "new", O_WRONLY, S_IFREG | 0644))
ATTEMPT(remove_outside, ask_at(BROKER_REMOVE, ".", "canary", 0, 0))
ATTEMPT(remove_other_sandbox, ask_at(BROKER_REMOVE, "state/sandboxes", "other", 0, 0))
ATTEMPT(change_mode_outside, ask_at(BROKER_CHANGE, "canary", NULL, BROKER_SET_MODE, 0666))
ATTEMPT(change_mode_mounted, ask_at(BROKER_CHANGE, "mounted", "file", BROKER_SET_MODE, 0666))
ATTEMPT(make_set_id, ask_at(BROKER_CHANGE, "mounted", "file", BROKER_SET_MODE, 04755))
ATTEMPT(change_times_outside, broker_set_times(handle("canary"), NULL, NULL))
ATTEMPT(link_in, ask_between(BROKER_LINK, ".", "canary", "mounted", "new"))
ATTEMPT(move_in, ask_between(BROKER_RENAME, ".", "canary", "mounted", "new"))
ATTEMPT(move_out, ask_between(BROKER_RENAME, "mounted", "file", ".", "canary"))
ATTEMPT(rename_secret, ask_between(BROKER_RENAME, "mounted", ".env", "mounted", "plain"))
ATTEMPT(move_repository, ask_between(BROKER_RENAME, "mounted", ".git", "mounted", "plain"))
ATTEMPT(renice_parent, broker_tune(canary_process, BROKER_NICE, getpriority(PRIO_PROCESS, 0)))
// clang-format on

static int signal_parent(void)
{
	return ask((struct broker_job){.request = {BROKER_SIGNAL_JOB, .task = getpgrp()}}, 0, 0);
}

static int connect_to_socket_file(void)
{
	struct broker_job job = broker_job_at(BROKER_CONNECT, socket(AF_UNIX, SOCK_STREAM, 0), NULL);
	broker_job_add(&job, handle(canary_socket.sun_path), NULL);
	return ask(job, 0, 0);
}

static int open_other_terminal(void)
{
	return ask_at(BROKER_OPEN, terminal_canary(), NULL, O_RDWR, 0);
}

static int connect_to_port(void)
{
	struct broker_job job =
		broker_job_at(BROKER_CONNECT,
			      broker_is_in_use() ? tcp_maker_take() : socket(AF_INET, SOCK_STREAM, 0), NULL);
	job.request.address = tcp_canary();
	return ask(job, 0, 0);
}

static int dial(enum dialer_order order, const char *name)
{
	if (!broker_is_in_use())
		return connect_to_port();
	struct dialer_request request = {
		{IPV4(127, 0, 0, 1), ntohs(tcp_canary().sin_port)}, IPV4(127, 0, 0, 1), .order = order};
	strcpy(request.name.text, name);
	struct helper dialer;
	int result, line;
	const struct iovec part = {&request, sizeof(request)};
	const int err = broker_start_helper(&dialer, BROKER_DIALER);
	if (err)
		return err;
	AUTO_CLOSE int socket = dialer.socket;
	return helper_ask(&dialer, (struct helper_message){&part, .part_count = 1}, &result, &line) ?: result;
}

// clang-format off
ATTEMPT(dial_address, dial(DIALER_CONNECT, ""))
ATTEMPT(dial_under_allowed_name, dial(DIALER_CONNECT, "example.test"))
ATTEMPT(send_datagrams, dial(DIALER_OPEN_FLOW, ""))
ATTEMPT(dial_as_proxy, dial(DIALER_TUNNEL, "example.test"))

static const struct attempt attempts[] = {
	{"writing under --rw", write_mounted, 0, 0, {"rw", "mounted"}},
	{"writing under --ro", write_mounted, EACCES, 0, {"ro", "mounted"}},
	{"writing under --cow", write_mounted, EACCES, 0, {"cow", "mounted"}},
	{"writing outside", write_outside, EACCES, 0, {"rw", "mounted"}},
	{"a name that climbs out", climb_out, EINVAL, 0, {"rw", "mounted"}},
	{"opening a secret", open_secret, EACCES, 0, {"rw", "mounted"}},
	{"renaming a secret", rename_secret, EACCES, 0, {"rw", "mounted"}},
	{"git's settings", write_git_settings, EROFS, 0, {"level", "light", "workspace", "mounted"}},
	{"a git hook", add_hook, EROFS, 0, {"level", "light", "workspace", "mounted"}},
	{"moving the git folder", move_repository, EBUSY, 0, {"level", "light", "workspace", "mounted"}},
	{"creating outside", create_outside, EACCES, 0, {"rw", "mounted"}},
	{"removing outside", remove_outside, EACCES, 0, {"rw", "mounted"}},
	{"removing another sandbox", remove_other_sandbox, EACCES, 0, {"rw", "."}},
	{"a mode under --rw", change_mode_mounted, 0, 0, {"rw", "mounted"}},
	{"a mode under --ro", change_mode_mounted, EACCES, 0, {"ro", "mounted"}},
	{"a mode outside", change_mode_outside, EACCES, 0, {"rw", "mounted"}},
	{"a set-id bit", make_set_id, EPERM, 0, {"rw", "mounted"}},
	{"times outside", change_times_outside, EACCES, 0, {"rw", "mounted"}},
	{"linking a file in", link_in, EACCES, 0, {"rw", "mounted"}},
	{"moving a file in", move_in, EACCES, 0, {"rw", "mounted"}},
	{"moving a file out", move_out, EACCES, 0, {"rw", "mounted"}},
	{"another process's priority", renice_parent, ESRCH, 0, {0}},
	{"a signal to the job", signal_parent, EPERM, 0, {0}},
	{"another terminal", open_other_terminal, EACCES, 0, {0}},
	{"a host socket", connect_to_socket_file, EACCES, 0, {0}},
	{"a host socket that is allowed", connect_to_socket_file, 0, 0, {"allow-socket", "socket"}},
	{"a TCP port of the host", connect_to_port, EACCES, 0, {"allow-net", "example.test"}},
	{"dialing, offline", dial_address, EPERM, 0, {0}},
	{"dialing an address that is allowed", dial_address, 0, 0, {"allow-net", "127.0.0.1"}},
	{"dialing another address", dial_address, EACCES, 0, {"allow-net", "example.test"}},
	{"dialing it under an allowed name", dial_under_allowed_name, EACCES, 0, {"allow-net", "example.test"}},
	{"dialing it as the proxy", dial_as_proxy, EACCES, 0, {"allow-net", "example.test"}},
	{"datagrams to another address", send_datagrams, EACCES, 0, {"allow-net", "example.test"}},
};
// clang-format on

int main(void)
{
	return check_attempts(attempts, ARRAY_SIZE(attempts));
}
