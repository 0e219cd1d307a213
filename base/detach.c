#include "base/detach.h"

#include <sys/wait.h>

#include "base/base.h"

int fork_detached(void)
{
	pid_t middle = or_errno(fork());
	if (middle < 0)
		return middle;
	if (middle == 0) {
		pid_t helper = or_errno(fork());
		if (helper == 0)
			return 0;
		_exit(helper < 0 ? -helper : 0);
	}
	/* There is no status if the caller ignores SIGCHLD. */
	int status = 0;
	while (waitpid(middle, &status, 0) < 0 && errno == EINTR)
		continue;
	return -WEXITSTATUS(status) ?: 1;
}
