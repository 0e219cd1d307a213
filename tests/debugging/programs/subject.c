/* What the debuggers are run on. With an argument, it waits for one to attach. */
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

volatile int watched;
void *volatile lost;

__attribute__((noinline)) int square(int value)
{
	return value * value;
}

static void *in_thread(void *unused)
{
	watched = square(3);
	return unused;
}

static void on_signal(int number)
{
	watched = number;
}

static void use_files(void)
{
	struct stat st;
	/* Often enough for a call site to become the fast path's. */
	for (int i = 0; i < 20; i++) {
		stat("/etc/passwd", &st);
		close(open("/etc/passwd", O_RDONLY));
	}
	closedir(opendir("/etc"));
	close(dup(0));
}

static int wait_for_debugger(void)
{
	use_files();
	puts("ready");
	(void)fflush(stdout);
	while (!watched) {
		use_files();
		usleep(1000);
	}
	return watched;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	if (argc > 1)
		return wait_for_debugger();
	use_files();
	pthread_create(&thread, NULL, in_thread, NULL);
	pthread_join(thread, NULL);
	(void)signal(SIGUSR1, on_signal);
	(void)raise(SIGUSR1);
	if (fork() == 0)
		_exit(execl("/bin/true", argv[0], square(5) ? NULL : "", NULL));
	wait(NULL);
	if (getenv("LEAK"))
		for (int i = 0; i < 10; i++)
			lost = malloc(7);
	return 0;
}
