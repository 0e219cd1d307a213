#include "supervisor/stdio/group_witness.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/files.h"
#include "guest/protocol.h"
#include "supervisor/stdio/own_signals.h"

/* Someone may have stopped it. */
#define PATIENCE_MS 1000

static _Noreturn void answer_questions(int socket)
{
	close_all_but(&socket, 1);
	/* `pkill trapbox` means trapbox alone. */
	prctl(PR_SET_NAME, "group-witness");
	for (uint8_t signal; read(socket, &signal, 1) == 1;)
		send(socket, &(uint8_t){take_pending_signal(signal)}, 1, MSG_NOSIGNAL);
	_exit(0);
}

bool has_supervisor_for_witness(void)
{
	return prctl(PRCTL_TRAPBOX, REQUEST_WAS_FOR_GROUP, 0L, 0L, 0L) == 0;
}

void group_witness_start(struct group_witness *witness, bool is_inside_sandbox)
{
	int ends[2];
	if (witness->pid)
		return;
	*witness = (struct group_witness){.pid = -1, .socket = -1};
	witness->is_supervisor = is_inside_sandbox;
	if (witness->is_supervisor || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return;
	sigset_t all, before;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	*witness = (struct group_witness){.pid = fork(), .socket = ends[0]};
	if (witness->pid == 0)
		answer_questions(ends[1]);
	sigprocmask(SIG_SETMASK, &before, NULL);
	close(ends[1]);
}

bool signal_was_for_group(struct group_witness *witness, const struct signalfd_siginfo *info)
{
	uint8_t saw = witness->is_supervisor &&
		      prctl(PRCTL_TRAPBOX, REQUEST_WAS_FOR_GROUP, (long)info->ssi_signo, 0L, 0L) > 0;
	if (witness->pid > 0 && (send(witness->socket, &(uint8_t){info->ssi_signo}, 1, MSG_NOSIGNAL) != 1 ||
				 poll(&(struct pollfd){witness->socket, POLLIN, 0}, 1, PATIENCE_MS) != 1 ||
				 read(witness->socket, &saw, 1) != 1))
		close_fd(&witness->socket);
	return saw || (info->ssi_code == SI_KERNEL && info->ssi_signo != SIGALRM);
}

void group_witness_stop(struct group_witness *witness)
{
	if (witness->pid)
		close_fd(&witness->socket);
	/* Until a child is reaped its pid is ours, but the tracer reaps whatever has died. */
	if (witness->pid > 0 && waitpid(witness->pid, NULL, WNOHANG) == 0) {
		kill(witness->pid, SIGKILL);
		waitpid(witness->pid, NULL, 0);
	}
	witness->pid = 0;
}
