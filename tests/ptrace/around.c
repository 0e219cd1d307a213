/*
 * Holds the one seccomp listener around a command: around notify|errno|kill NUMBER COMMAND [ARG...]
 * Its filter does that to the call with this number. Whatever is notified is let through.
 */
#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static unsigned action_named(const char *name)
{
	if (strcmp(name, "notify") == 0)
		return SECCOMP_RET_USER_NOTIF;
	return strcmp(name, "errno") == 0 ? SECCOMP_RET_ERRNO | EPERM : SECCOMP_RET_KILL_PROCESS;
}

static void exit_as_child(int signal, siginfo_t *info, void *context)
{
	(void)signal, (void)context;
	_exit(info->si_code == CLD_EXITED ? info->si_status : 128 + info->si_status);
}

static _Noreturn void let_all_through(int listener)
{
	for (;;) {
		struct seccomp_notif call = {0};
		if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0)
			ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND,
			      &(struct seccomp_notif_resp){.id = call.id,
							   .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
	}
}

int main(int argc, char **argv)
{
	if (argc < 4)
		errx(2, "usage: around notify|errno|kill NUMBER COMMAND [ARG...]");
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, strtoul(argv[2], NULL, 10), 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action_named(argv[1])),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = {sizeof(filter) / sizeof(filter[0]), filter};
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	int listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
				    &program);
	if (listener < 0)
		err(2, "cannot load the filter");
	sigaction(SIGCHLD,
		  &(struct sigaction){.sa_sigaction = exit_as_child, .sa_flags = SA_SIGINFO | SA_NOCLDSTOP},
		  NULL);
	pid_t command = fork();
	if (command < 0)
		err(2, "fork");
	if (command)
		let_all_through(listener);
	execvp(argv[3], argv + 3);
	err(2, "%s", argv[3]);
}
