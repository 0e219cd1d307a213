#include "supervisor/control/serve.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/detach.h"
#include "base/message.h"
#include "emulation/core/host_task.h"
#include "supervisor/client/client.h"
#include "supervisor/control/calls.h"
#include "supervisor/control/detached/detached.h"
#include "supervisor/door/door.h"
#include "supervisor/image/images.h"
#include "supervisor/policy/command_line.h"
#include "supervisor/policy/file.h"
#include "supervisor/run.h"
#include "supervisor/update/ports.h"
#include "vfs/git/obeyed.h"

#define LAST_WORDS_PATIENCE_MS 2000

#define OWNER_TICK_MS 200

/* One sandbox, and the client that asked for it. */
struct serving {
	struct run_service service;
	int in_fd, out_fd;
	enum connection_role role;
	uint64_t hello_id;
	struct strings said; /* until the client has been welcomed */

	struct helper door;
	struct control_server *server;
	struct io_op launched, owner_exit;
	struct timer owner_tick; /* in place of `owner_exit`, where there are no pidfds */
	pid_t owner;
	int log_fd;
	bool has_welcomed, is_kept;
};

static void refuse_hello(const struct serving *serving, Trapbox__Error__Kind kind, int err)
{
	AUTO_FREE char *message = lines_for_client(&serving->said);
	frame_write_error(serving->out_fd, serving->hello_id, kind, err,
			  *message ? message : "the sandbox ended as it started");
}

static void on_owner_exit(struct io_op *op, int events UNUSED)
{
	sandbox_end_for(CONTAINER_OF(op, struct serving, owner_exit)->server->sandbox, "stopped", 0);
}

static void look_for_owner(struct timer *timer)
{
	struct serving *serving = CONTAINER_OF(timer, struct serving, owner_tick);
	struct host_status status;
	int err = host_status_read(serving->owner, &status);
	if (err ? kill(serving->owner, 0) && errno == ESRCH : status.state == 'Z')
		on_owner_exit(&serving->owner_exit, 0);
	else
		timer_arm(serving->server->sandbox->reactor, timer, OWNER_TICK_MS);
}

static void hear(struct event_tap *tap, const struct event *event)
{
	const struct serving *serving = CONTAINER_OF(tap, struct serving, service.tap);
	if (serving->server)
		control_hear(serving->server, event);
}

/* The loop runs only after a launch that has worked. */
static void on_launched(struct io_op *op, int result UNUSED)
{
	struct serving *serving = CONTAINER_OF(op, struct serving, launched);
	struct connection *connection;
	int err =
		control_connect(serving->server, serving->in_fd, serving->out_fd, serving->role, &connection);
	if (err) {
		report_errno(err, "cannot serve the client");
		sandbox_end(serving->server->sandbox, EXIT_TRAPBOX_ERROR);
		return;
	}
	connection->number_at_door = serving->role == CONNECTION_OWNER ? OWNER_CLIENT : NO_CLIENT;
	control_welcome(connection, serving->hello_id, &serving->said);
	serving->has_welcomed = true;
	close_fd(&serving->in_fd);
	close_fd(&serving->out_fd);
	if (serving->log_fd >= 0)
		dup2(serving->log_fd, STDERR_FILENO);
	messages_divert(NULL);
}

static int begin(struct run_service *service, struct sandbox *sandbox, struct view *view, struct state *state)
{
	struct serving *serving = CONTAINER_OF(service, struct serving, service);
	git_note_obeyed_by_user();
	serving->server = control_open(sandbox, view, state);
	serving->is_kept = state->lifetime == STATE_KEPT;
	serving->server->relay = service->relay;
	serving->launched.done = on_launched;
	reactor_post(sandbox->reactor, &serving->launched);
	if (serving->owner_exit.done)
		reactor_start(sandbox->reactor, &serving->owner_exit);
	if (serving->owner_tick.fire)
		timer_arm(sandbox->reactor, &serving->owner_tick, OWNER_TICK_MS);
	if (serving->role != CONNECTION_OWNER) {
		serving->log_fd = openat(state->sandbox_fd, SANDBOX_LOG_NAME,
					 O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
		/* It should keep no folder busy. */
		if (serving->log_fd < 0 || chdir("/"))
			return report_errno(errno, "sandbox %s: " SANDBOX_LOG_NAME, state->name);
	}
	return control_open_door(serving->server, serving->door.socket);
}

static void end(struct run_service *service)
{
	struct serving *serving = CONTAINER_OF(service, struct serving, service);
	reactor_cancel(serving->server->sandbox->reactor, &serving->launched);
	reactor_cancel(serving->server->sandbox->reactor, &serving->owner_exit);
	timer_disarm(serving->server->sandbox->reactor, &serving->owner_tick);
	control_end(serving->server);
}

/* Commands come from many callers, so none inherits what the first one happened to ignore or block. */
static void reset_signals(void)
{
	for (int number = 1; number < NSIG; number++)
		(void)signal(number, SIG_DFL);
	sigset_t only_pipe;
	sigemptyset(&only_pipe);
	sigaddset(&only_pipe, SIGPIPE);
	sigprocmask(SIG_SETMASK, &only_pipe, NULL);
}

/* Call with messages diverted to `serving->said`. */
static int serve(struct serving *serving, const struct policy_sources *sources)
{
	serving->service = (struct run_service){{.hear = hear, .only_denials = true}, begin, end, NULL};
	serving->log_fd = -1;
	int err = door_start(&serving->door);
	if (!err && serving->role == CONNECTION_OWNER)
		err = door_take_owner(&serving->door, &serving->in_fd, &serving->out_fd);
	if (err)
		report_errno(err, "cannot start the sandbox's door");
	int status = err ? EXIT_TRAPBOX_ERROR : run_service(sources, &serving->service);
	messages_divert(NULL);
	/* The owner's pipe closes with the door, which may have been taken for the owner's leaving. */
	if (serving->server && door_has_gone(&serving->door)) {
		report_error("ended because the process that reads its clients has died");
		serving->server->end_reason = "error";
		status = EXIT_TRAPBOX_ERROR;
	}
	if (serving->server && serving->is_kept)
		door_close(&serving->door);
	if (serving->server)
		control_close(serving->server, status, LAST_WORDS_PATIENCE_MS);
	if (!serving->has_welcomed)
		refuse_hello(serving, ERROR_KIND(BAD_POLICY), -EINVAL);
	close_fd(&serving->log_fd);
	close_fd(&serving->out_fd);
	helper_stop(&serving->door);
	return status;
}

/* NULL at the end of the stream. */
static Trapbox__Request *await_hello(int in_fd, int out_fd)
{
	AUTO_BUFFER struct buffer frame = {0};
	for (;;) {
		int err = frame_read(in_fd, &frame);
		if (err && err != -EMSGSIZE)
			return NULL;
		AUTO_MESSAGE Trapbox__Request *request =
			err ? NULL : trapbox__request__unpack(NULL, frame.length, (uint8_t *)frame.data);
		if (!request)
			frame_write_error(out_fd, 0, ERROR_KIND(BAD_FRAME), err ?: -EBADMSG,
					  err ? FRAME_TOO_LONG : FRAME_NOT_A_REQUEST);
		else if (!request->id || (request->body_case != TRAPBOX__REQUEST__BODY_HELLO &&
					  request->body_case != TRAPBOX__REQUEST__BODY_LIST_SANDBOXES))
			frame_write_error(out_fd, request->id, ERROR_KIND(BAD_REQUEST), -EINVAL,
					  HELLO_COMES_FIRST);
		else
			return TAKE(request);
	}
}

static int read_policy(const Trapbox__Hello *hello, Trapbox__Policy *policy)
{
	AUTO_FREE char *file = text_of_bytes(hello->policy_file);
	if (!file)
		return report_error("the path of the policy file has a NUL in it");
	int err = *file ? policy_read_file(policy, file) : 0;
	return err ?: *hello->policy ? policy_read_text(policy, "policy", hello->policy) : 0;
}

static void drop_what_only_one_can_have(Trapbox__Policy *policy)
{
	free(TAKE(policy->keep));
	free(TAKE(policy->report));
	while (policy->n_publish)
		free(policy->publish[--policy->n_publish]);
}

static int watch_owner(struct serving *serving, pid_t pid)
{
	int fd = or_errno(syscall(SYS_pidfd_open, pid, 0));
	if (fd == -ENOSYS) {
		serving->owner = pid;
		serving->owner_tick.fire = look_for_owner;
		return 0;
	}
	if (fd < 0)
		return report_errno(fd, "the sandbox's owner, process %d", pid);
	serving->owner_exit =
		(struct io_op){.kind = IO_POLL, .fd = fd, .events = POLLIN, .done = on_owner_exit};
	return 0;
}

static void put_null_on(int first, int last)
{
	AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	for (int fd = first; fd <= last; fd++)
		dup2(null, fd);
}

static _Noreturn void become_supervisor(int fd, const struct policy_sources *sources)
{
	setsid();
	reset_signals();
	/* Whoever waits for a pipe of the caller's to close would wait for as long as the sandbox lives. */
	put_null_on(STDIN_FILENO, STDERR_FILENO);
	close_range(STDERR_FILENO + 1, fd - 1, 0);
	closefrom(fd + 1);
	struct serving serving = {.in_fd = fd, .out_fd = copy_above_stdio(fd), .hello_id = CLIENT_HELLO_ID};
	messages_divert(&serving.said);
	_exit(serve(&serving, sources));
}

/* Gives the stream on which it answers a Hello with CLIENT_HELLO_ID. */
static int fork_supervisor(const struct policy_sources *sources)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return report_errno(errno, "socketpair");
	AUTO_CLOSE int ours = ends[0], theirs = ends[1];
	const int forked = fork_detached();
	if (forked == 0)
		become_supervisor(theirs, sources);
	return forked < 0 ? report_errno(forked, "fork") : take_fd(&ours);
}

static int settle_policy(const Trapbox__Hello *hello, Trapbox__Policy *defaults, Trapbox__Policy *policy)
{
	int err = *hello->defaults ? policy_read_text(defaults, "defaults", hello->defaults) : 0;
	err = err ?: read_policy(hello, policy);
	if (!err && hello->is_copy) {
		drop_what_only_one_can_have(policy);
		err = inherit_variables(policy);
	}
	return err ?: (hello->detach || policy->rm) && !policy->keep ? choose_id(policy) : 0;
}

static int serve_hello(struct serving *serving, const Trapbox__Hello *hello)
{
	AUTO_POLICY Trapbox__Policy *policy = policy_new(), *defaults = policy_new();
	const struct policy_sources sources = {defaults, policy, hello->policy_file.len > 0, true};
	const struct bridge bridge = {serving->in_fd, serving->out_fd, serving->hello_id};
	MESSAGES_TO(&serving->said);
	int err = hello_check_version(hello);
	Trapbox__Error__Kind kind = err ? ERROR_KIND(UNSUPPORTED) : ERROR_KIND(BAD_POLICY);
	if (!err && *hello->connect) {
		kind = ERROR_KIND(FAILED);
		err = bridge_to_running(&bridge, hello);
	} else if (!err && hello->detach) {
		err = settle_policy(hello, defaults, policy) ?: images_pull_ahead(policy);
		err = err ?: bridge_to_new(&bridge, policy->keep, fork_supervisor(&sources));
	} else if (!err) {
		err = settle_policy(hello, defaults, policy);
		err = err ?: hello->owner_pid ? watch_owner(serving, (pid_t)hello->owner_pid) : 0;
		if (!err)
			return serve(serving, &sources);
	}
	if (err)
		refuse_hello(serving, kind, err);
	return err ? EXIT_TRAPBOX_ERROR : 0;
}

static int serve_stdio(void)
{
	reset_signals();
	/* Off their usual numbers, so that nothing else can print into the stream or read from it. */
	struct serving serving = {.in_fd = copy_above_stdio(STDIN_FILENO),
				  .out_fd = copy_above_stdio(STDOUT_FILENO),
				  .role = CONNECTION_OWNER,
				  .owner_exit.fd = -1};
	/* Under inetd, stderr would be a way to read requests. */
	put_null_on(STDIN_FILENO,
		    fds_share_file(STDIN_FILENO, STDERR_FILENO) ? STDERR_FILENO : STDOUT_FILENO);
	AUTO_MESSAGE Trapbox__Request *hello = await_hello(serving.in_fd, serving.out_fd);
	serving.hello_id = hello ? hello->id : 0;
	int status = !hello ? 0
		     : hello->body_case == TRAPBOX__REQUEST__BODY_HELLO
			     ? serve_hello(&serving, hello->hello)
			     : serve_listing(serving.out_fd, hello);
	close_fd(&serving.in_fd);
	close_fd(&serving.out_fd);
	close_fd(&serving.owner_exit.fd);
	strings_free(&serving.said);
	return status;
}

int command_serve(int argc UNUSED, char **argv)
{
	const char *stdio = NULL;
	const struct verb_option options[] = {
		{"stdio", .help = "Speak the protocol on stdin and stdout", .value = &stdio},
		{0},
	};
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "serve --stdio",
		.about = "Serves one sandbox to a program. Its first request gives the policy, and the "
			 "sandbox\n"
			 "ends when stdin does.",
		.own = options,
	};
	int err = command_line_parse_own(&line, argv, 0, 0);
	if (!err && !stdio)
		err = report_error("usage: trapbox %s", line.usage);
	if (!err && (isatty(STDIN_FILENO) || isatty(STDOUT_FILENO)))
		err = report_error("serve --stdio speaks a binary protocol, which a terminal would garble");
	return err ? verb_exit_status(err) : serve_stdio();
}

static int start(const struct policy_sources *sources)
{
	AUTO_CLIENT struct client client = {.fd = fork_supervisor(sources), .name = sources->named->keep};
	const int err = client.fd < 0 ? client.fd : client_await_welcome(&client);
	if (!err)
		port_list_announce((struct port_list){client.response->welcome->published,
						      client.response->welcome->n_published});
	return err;
}

int command_start(int argc UNUSED, char **argv)
{
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "start NAME [OPTION...]",
		.about = "Starts a sandbox that stays until `trapbox stop NAME`, for `trapbox exec` to run "
			 "commands\n"
			 "in. Its changes are kept as with --keep NAME, and a stopped one goes on from them.",
		.has_subject = true,
	};
	int err = command_line_parse(&line, argv);
	if (err || line.printed_help)
		return verb_exit_status(err);
	if (!line.subject || *line.operands)
		return verb_exit_status(report_error("usage: trapbox %s", line.usage));
	if (line.policy->keep && !streq(line.policy->keep, line.subject))
		return verb_exit_status(report_error("--keep %s: this sandbox is kept as %s",
						     line.policy->keep, line.subject));
	free(line.policy->keep);
	line.policy->keep = xstrdup(line.subject);
	return verb_exit_status(images_pull_ahead(line.policy)
					?: start(&(struct policy_sources){.named = line.policy,
									  .has_file = line.has_policy_file,
									  .may_be_long_lived = true}));
}
