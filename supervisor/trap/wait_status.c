#include "supervisor/trap/wait_status.h"

#include <sys/wait.h>

/* gVisor's waitid shows every stop as a death by this signal. Its wait4 is right. */
#define SIGNAL_OF_GARBLED_STOP 0x7f

static struct status_put_back {
	pid_t tid;
	int status;
	struct status_put_back *next;
} * put_back;

static bool is_garbled_stop(const siginfo_t *seen)
{
	return seen->si_code == CLD_KILLED && seen->si_status == SIGNAL_OF_GARBLED_STOP;
}

bool shows_stop(const siginfo_t *seen)
{
	return seen->si_code == CLD_TRAPPED || seen->si_code == CLD_STOPPED || is_garbled_stop(seen);
}

/* Unlike waitid, it cannot be kept from reaping. */
static int take_by_wait4(pid_t tid)
{
	int status;
	if (wait4(tid, &status, WNOHANG | WUNTRACED | __WALL, NULL) != tid)
		return NO_STOP;
	if (WIFSTOPPED(status))
		return status >> 8;
	put_back_status(tid, status);
	return NO_STOP;
}

int take_stop_code(const siginfo_t *seen)
{
	if (is_garbled_stop(seen))
		return take_by_wait4(seen->si_pid);
	siginfo_t taken = {0};
	if (waitid(P_PID, seen->si_pid, &taken, WSTOPPED | WNOHANG | __WALL) || !taken.si_pid)
		return NO_STOP;
	return taken.si_status;
}

void put_back_status(pid_t tid, int status)
{
	struct status_put_back *item = NEW(struct status_put_back);
	*item = (struct status_put_back){tid, status, NULL};
	LL_APPEND(put_back, item);
	(void)raise(SIGCHLD);
}

bool take_status_put_back(pid_t *tid, int *status)
{
	AUTO_FREE struct status_put_back *item = put_back;
	if (!item)
		return false;
	put_back = item->next;
	*tid = item->tid;
	*status = item->status;
	return true;
}
