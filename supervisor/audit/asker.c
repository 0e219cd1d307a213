#include "supervisor/audit/asker.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/detach.h"
#include "base/files.h"
#include "base/helper.h"
#include "base/message.h"
#include "emulation/net/outside/rules.h"
#include "supervisor/audit/event_json.h"

#define SOCKET_FD STDIN_FILENO
#define GRANTS_FD (STDERR_FILENO + 1)
#define EXIT_NOT_FOUND 127

struct asker {
	const char *command;
	sigset_t caller_mask;
	int child_signals;
};

static int grants = -1;

static _Noreturn void run_command(const struct asker *asker, int question_fd)
{
	sigprocmask(SIG_SETMASK, &asker->caller_mask, NULL);
	dup2(question_fd, STDIN_FILENO);
	execl("/bin/sh", "sh", "-c", asker->command, NULL);
	report_errno(errno, "--ask: /bin/sh");
	_exit(EXIT_NOT_FOUND);
}

/* We are a subreaper, so what each one leaves behind becomes ours in turn. */
static void end_descendants(void)
{
	do {
		AUTO_BUFFER struct buffer list = {0};
		if (read_file_at(AT_FDCWD, "/proc/thread-self/children", &list, 1 << 20) || !list.length)
			return;
		pid_t child;
		for (char *rest = list.data; (child = (pid_t)strtol(rest, &rest, 10)) > 0;)
			kill(child, SIGKILL);
	} while (wait(NULL) > 0);
}

static bool wait_for_grant(const struct asker *asker, pid_t child)
{
	struct pollfd fds[] = {{asker->child_signals, POLLIN, 0}, {SOCKET_FD, POLLIN, 0}};
	uint64_t deadline = monotonic_ms() + ASK_TIMEOUT_MS;
	for (uint64_t now; !fds[1].revents && (now = monotonic_ms()) < deadline;) {
		int status;
		struct signalfd_siginfo signal;
		for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
			if (ended == child)
				return status == 0;
		if (poll(fds, ARRAY_SIZE(fds), (int)(deadline - now)) > 0 && fds[0].revents &&
		    read(asker->child_signals, &signal, sizeof(signal)) < 0)
			break;
	}
	kill(child, SIGKILL);
	end_descendants();
	return false;
}

static bool put_question(const struct asker *asker, const char *question, size_t size)
{
	AUTO_CLOSE int fd = open_text_file("question", question, size);
	pid_t child = fd < 0 ? fd : fork();
	if (child == 0)
		run_command(asker, fd);
	return child > 0 && wait_for_grant(asker, child);
}

/* It is what the user has been shown that counts, whatever the supervisor meant. */
static void tell_dialer(const char *question, size_t size)
{
	json_auto_t *fields = json_loadb(question, size, JSON_REJECT_DUPLICATES, NULL);
	const char *event, *target;
	struct net_rule rule;
	if (json_unpack(fields, "{s:s, s:s}", "event", &event, "target", &target) == 0 &&
	    streq(event, event_name(EVENT_CONNECT)) && !net_rule_parse(target, &rule) && rule.port &&
	    (rule.kind == RULE_NAME || (rule.kind == RULE_RANGE && rule.range.bits == 128)))
		send(GRANTS_FD, &rule, sizeof(rule), MSG_NOSIGNAL | MSG_DONTWAIT);
}

static _Noreturn void serve(int socket, int grants_sender, const char *command)
{
	struct asker asker = {.command = command};
	sigset_t signals;
	sigfillset(&signals);
	sigprocmask(SIG_BLOCK, &signals, &asker.caller_mask);
	signal(SIGCHLD, SIG_DFL);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	/* What the command prints must not mix with the guest's output. */
	dup2(socket, SOCKET_FD);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	dup2(grants_sender, GRANTS_FD);
	fcntl(GRANTS_FD, F_SETFD, FD_CLOEXEC);
	closefrom(GRANTS_FD + 1);
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	asker.child_signals = signalfd(-1, &signals, SFD_CLOEXEC);

	static char question[MAX_QUESTION_BYTES];
	for (ssize_t size; (size = recv(SOCKET_FD, question, sizeof(question), 0)) > 0;) {
		bool granted = put_question(&asker, question, size);
		if (granted)
			tell_dialer(question, size);
		send(SOCKET_FD, &granted, 1, MSG_NOSIGNAL);
	}
	_exit(0);
}

int asker_start(const char *command, mode_t caller_umask)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return or_errno(-1);
	AUTO_CLOSE int ours = ends[0], theirs = ends[1];
	AUTO_CLOSE int sender = -1;
	int role = one_way_socket(&sender, &grants, &(struct file_id){0}) ?: fork_detached();
	if (role == 0) {
		umask(caller_umask);
		serve(theirs, sender, command);
	}
	return role < 0 ? role : take_fd(&ours);
}

int asker_take_grants(void)
{
	return take_fd(&grants);
}
