/* Opens and looks at the file "f" while a child queues signals, and prints how many came out of order. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIGNALS 3000
#define BURST 3

static volatile sig_atomic_t received, misplaced;

static void take(int number, siginfo_t *info, void *context)
{
	(void)context;
	misplaced += number != SIGRTMIN || info->si_code != SI_QUEUE || info->si_value.sival_int != received;
	received++;
}

int main(void)
{
	sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = take, .sa_flags = SA_SIGINFO}, NULL);
	if (fork() == 0) {
		for (int i = 0; i < SIGNALS; i++)
			if (sigqueue(getppid(), SIGRTMIN, (union sigval){i}) ||
			    (i % BURST == 0 && usleep(100)))
				_exit(1);
		_exit(0);
	}
	int wrong = 0;
	for (struct stat st; received < SIGNALS;) {
		const int fd = open("f", O_RDONLY);
		wrong += fd != 3 || stat("f", &st) || close(fd);
	}
	printf("%d misplaced, %d wrong\n", misplaced, wrong);
}
