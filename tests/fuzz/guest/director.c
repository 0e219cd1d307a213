/*
 * The command of a cell's sandbox. It writes a byte to stdout whenever it is ready, reads a script from
 * stdin, has a puppet play it, and replaces the puppet for each scene.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/fuzz/guest/puppet.h"

#define MAX_MEMORY (256 << 20)
#define MS_FOR_SCRIPT 200
#define MS_FOR_BYTE 1

enum {
	ORDERS = 100,
	ANSWERS,
};

struct puppet {
	pid_t pid;
	int orders, answers;
};

static bool take_over_streams(void)
{
	sigset_t signals;
	sigfillset(&signals);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	return dup2(STDIN_FILENO, ORDERS) >= 0 && dup2(STDOUT_FILENO, ANSWERS) >= 0 &&
	       dup2(open("/dev/null", O_RDONLY), STDIN_FILENO) >= 0 &&
	       dup2(STDERR_FILENO, STDOUT_FILENO) >= 0 &&
	       syscall(SYS_close_range, STDERR_FILENO + 1, ORDERS - 1, 0) == 0;
}

static bool enter_folder(unsigned scene)
{
	char path[32];
	snprintf(path, sizeof(path), "/cow/%u", scene);
	if (chdir(path) == 0)
		return true;
	/* An earlier script may have shut the way. */
	chmod("/", 0755);
	chmod("/cow", 0755);
	chmod(path, 0755);
	return chdir(path) == 0;
}

static _Noreturn void become_puppet(int orders, int answers)
{
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	dup2(orders, ORDERS);
	dup2(answers, ANSWERS);
	close(orders);
	close(answers);
	struct order order;
	while (read(ORDERS, &order, sizeof(order)) == sizeof(order)) {
		/* In some scenes they stay open, which gives short scripts a long past. */
		if (order.number / SCRIPTS_A_SCENE % 4 != 3)
			syscall(SYS_close_range, STDERR_FILENO + 1, ORDERS - 1, 0);
		if (!puppet_play(&order) || write(ANSWERS, "", 1) != 1)
			break;
	}
	_exit(0);
}

static bool start_puppet(struct puppet *puppet, unsigned scene)
{
	int orders[2], answers[2];
	if (!enter_folder(scene) || pipe(orders) || pipe(answers))
		return false;
	*puppet = (struct puppet){fork(), orders[1], answers[0]};
	if (puppet->pid == 0) {
		close(orders[1]);
		close(answers[0]);
		become_puppet(orders[0], answers[1]);
	}
	close(orders[0]);
	close(answers[1]);
	return puppet->pid > 0;
}

static void end_puppet(struct puppet *puppet)
{
	close(puppet->orders);
	close(puppet->answers);
	kill(-1, SIGKILL);
	while (waitpid(-1, NULL, __WALL) > 0)
		;
	puppet->pid = 0;
}

/* False if it cannot go on. A script can also stop it, or block the signal that ends its waits. */
static bool have_played(const struct puppet *puppet, const struct order *order)
{
	char done;
	/* The trial at the start must not fail because the machine is busy. */
	const int patience_ms = order->size || order->number ? MS_FOR_SCRIPT + MS_FOR_BYTE * order->size : -1;
	struct pollfd answer = {puppet->answers, POLLIN, 0};
	return write(puppet->orders, order, sizeof(*order)) == sizeof(*order) &&
	       poll(&answer, 1, patience_ms) == 1 && read(puppet->answers, &done, 1) == 1;
}

int main(void)
{
	/* The mark is there only once, so an exec of this program ends here, as does a run outside a cell. */
	if (access(START_MARK, F_OK) || !take_over_streams())
		return 1;
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	setrlimit(RLIMIT_AS, &(struct rlimit){MAX_MEMORY, MAX_MEMORY});
	puppet_prepare();
	struct puppet puppet;
	struct order order = {0};
	if (!start_puppet(&puppet, 0) || !have_played(&puppet, &order) || unlink(START_MARK))
		return 1;
	while (write(ANSWERS, "", 1) == 1 && read(ORDERS, &order, sizeof(order)) == sizeof(order)) {
		if (!puppet.pid && !start_puppet(&puppet, order.number / SCRIPTS_A_SCENE))
			return 1;
		if (!have_played(&puppet, &order) || (order.number + 1) % SCRIPTS_A_SCENE == 0)
			end_puppet(&puppet);
	}
	if (puppet.pid)
		end_puppet(&puppet);
	return 0;
}
