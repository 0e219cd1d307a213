/*
 * Runs a command on a host that refuses one system call: refuse CALL ERRNO COMMAND [ARG...]
 * The CALL "listener" refuses nothing, but takes the one seccomp listener that a process can have.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NO_CALL 9999

static unsigned number_of(const char *name)
{
	static const struct {
		const char *name;
		unsigned number;
	} calls[] = {
		{"seccomp", SYS_seccomp},
		{"ptrace", SYS_ptrace},
		{"process_vm_readv", SYS_process_vm_readv},
		{"memfd_create", SYS_memfd_create},
		{"execveat", SYS_execveat},
		{"listener", NO_CALL},
	};
	for (size_t i = 0; i < sizeof(calls) / sizeof(calls[0]); i++)
		if (strcmp(calls[i].name, name) == 0)
			return calls[i].number;
	errx(2, "unknown call %s", name);
}

int main(int argc, char **argv)
{
	if (argc < 4)
		errx(2, "usage: refuse CALL ERRNO COMMAND [ARG...]");
	unsigned call = number_of(argv[1]);
	unsigned error = strtoul(argv[2], NULL, 10);

	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = {.len = sizeof(filter) / sizeof(filter[0]), .filter = filter};
	unsigned flags = call == NO_CALL ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0;
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	int listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
	if (listener < 0 || (flags && fcntl(listener, F_SETFD, 0)))
		err(2, "cannot load the filter");
	execv(argv[3], argv + 3);
	err(2, "%s", argv[3]);
}
