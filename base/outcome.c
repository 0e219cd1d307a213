#include "base/outcome.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/files.h"
#include "base/message.h"

#define MAX_OUTCOME_BYTES (1 << 20)

void outcome_tell(int fd, int err, const struct strings *said)
{
	AUTO_BUFFER struct buffer bytes = {0};
	buffer_add(&bytes, &err, sizeof(err));
	for (size_t i = 0; i < said->count; i++)
		buffer_add(&bytes, said->items[i], strlen(said->items[i]) + 1);
	write_all(fd, bytes.data, bytes.length);
}

int outcome_hear(int fd, const char *who)
{
	AUTO_BUFFER struct buffer bytes = {0};
	int err;
	if (read_to_end(fd, &bytes, MAX_OUTCOME_BYTES) || bytes.length < sizeof(err))
		return report_error("the process that %s has died", who);
	memcpy(&err, bytes.data, sizeof(err));
	for (size_t at = sizeof(err); at < bytes.length; at += strlen(bytes.data + at) + 1)
		notice("%s", bytes.data + at);
	return err;
}

pid_t fork_mortal(const char *name)
{
	const pid_t parent = getpid(), pid = or_errno(fork());
	if (pid)
		return pid;
	prctl(PR_SET_NAME, name);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(EXIT_TRAPBOX_ERROR);
	return 0;
}

void end_child(pid_t *pid)
{
	/* If the caller ignores SIGCHLD it may have been reaped, and its id may be another's. */
	if (*pid > 0 && waitpid(*pid, NULL, WNOHANG) == 0 && kill(*pid, SIGKILL) == 0)
		TEMP_FAILURE_RETRY(waitpid(*pid, NULL, 0));
	*pid = 0;
}
