#include "supervisor/stdio/forwarding.h"

#include "base/message.h"

#define RETRY_MS 2

static const int forwarded_signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
					SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH};

static void send_unsent(struct timer *timer)
{
	struct forwarding *forwarding = CONTAINER_OF(timer, struct forwarding, retry);
	for (int to_group = 0; to_group < 2; to_group++)
		for (size_t i = 0; i < ARRAY_SIZE(forwarded_signals); i++) {
			const int signal = forwarded_signals[i];
			if (!sigismember(&forwarding->unsent[to_group], signal))
				continue;
			if (forwarding->send(forwarding, signal, to_group) == -EAGAIN)
				timer_arm(forwarding->sandbox->reactor, timer, RETRY_MS);
			else
				sigdelset(&forwarding->unsent[to_group], signal);
		}
}

int forwarding_open(struct forwarding *forwarding)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	for (size_t i = 0; i < ARRAY_SIZE(forwarded_signals); i++)
		sigaddset(&signals, forwarded_signals[i]);
	guest_stdio_add_signals(forwarding->stdio, &signals);
	forwarding->fd = or_errno(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
	forwarding->retry.fire = send_unsent;
	/* Blocked and not ignored, so that the guest inherits the dispositions that we were given. */
	sigaddset(&signals, SIGPIPE);
	sigaddset(&signals, SIGXFSZ);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	(void)signal(SIGCHLD, SIG_DFL);
	return forwarding->fd < 0 ? report_errno(forwarding->fd, "signalfd") : 0;
}

static void take_signal(struct forwarding *forwarding, const struct signalfd_siginfo *info)
{
	const int signal = (int)info->ssi_signo;
	const bool to_group = signal_was_for_group(&forwarding->witness, info);
	if (guest_stdio_on_signal(forwarding->stdio, signal, to_group))
		return;
	if (forwarding->send) {
		sigaddset(&forwarding->unsent[to_group], signal);
		send_unsent(&forwarding->retry);
	} else if (signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM) {
		sandbox_end_for(forwarding->sandbox, "stopped", 128 + signal);
	}
}

bool forwarding_take(struct forwarding *forwarding)
{
	struct signalfd_siginfo signals[4];
	ssize_t size = read(forwarding->fd, signals, sizeof(signals));
	if (size < 0 && errno != EAGAIN) {
		report_errno(errno, "reading signals");
		sandbox_end(forwarding->sandbox, EXIT_TRAPBOX_ERROR);
	}
	bool has_child_news = false;
	for (ssize_t i = 0; i < size / (ssize_t)sizeof(*signals); i++) {
		if (signals[i].ssi_signo == SIGCHLD)
			has_child_news = true;
		else
			take_signal(forwarding, &signals[i]);
	}
	return has_child_news;
}

void forwarding_close(struct forwarding *forwarding)
{
	timer_disarm(forwarding->sandbox->reactor, &forwarding->retry);
	group_witness_stop(&forwarding->witness);
	close_fd(&forwarding->fd);
}
