/* Waits in each way that takes a time on a clock, and prints how the wait ended and whether that time had
 * come.
 */
#include <errno.h>
#include <fcntl.h>
#include <mqueue.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

static struct itimerspec setting;
static clockid_t id;

static const struct timespec *soon(void)
{
	clock_gettime(id, &setting.it_value);
	const long ns = setting.it_value.tv_nsec + 20000000;
	setting.it_value = (struct timespec){setting.it_value.tv_sec + ns / 1000000000, ns % 1000000000};
	return &setting.it_value;
}

static void show(const char *name, long result)
{
	const char *outcome = result < 0 ? strerrorname_np(errno) : "ok";
	struct timespec now;
	clock_gettime(id, &now);
	const long late =
		(now.tv_sec - setting.it_value.tv_sec) * 1000000000 + now.tv_nsec - setting.it_value.tv_nsec;
	printf("%s %s %s\n", name, outcome, late < 0 ? "early" : "due");
}

int main(int count, char **arguments)
{
	id = count > 1 && strcmp(arguments[1], "monotonic") == 0 ? CLOCK_MONOTONIC : CLOCK_REALTIME;
	show("sleep", -clock_nanosleep(id, TIMER_ABSTIME, soon(), NULL));

	sem_t semaphore;
	sem_init(&semaphore, 0, 0);
	show("futex", sem_clockwait(&semaphore, id, soon()));

	char bytes[8192];
	const int fd = timerfd_create(id, 0);
	soon();
	show("timerfd", timerfd_settime(fd, TFD_TIMER_ABSTIME, &setting, NULL) ?: read(fd, bytes, 8));

	timer_t timer;
	sigset_t alarm;
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	sigprocmask(SIG_BLOCK, &alarm, NULL);
	soon();
	show("timer", timer_create(id, NULL, &timer) ?: timer_settime(timer, TIMER_ABSTIME, &setting, NULL) ?: sigwaitinfo(&alarm, NULL));

	id = CLOCK_REALTIME;
	show("queue", mq_timedreceive(mq_open("/q", O_RDWR | O_CREAT, 0600, NULL), bytes, sizeof(bytes), NULL,
				      soon()));
	return 0;
}
