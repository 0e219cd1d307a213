/* What the exec cases execute, linked in several ways. $REPORT selects what it says about its own start. */
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define SHOW(expression) printf("  %s = %ld\n", #expression, (long)(expression))

extern const ElfW(Ehdr) __ehdr_start;
extern const char _start[];

static __thread int thread_local_value = 42;
static char zero_filled[1 << 16];

static const char *last_component(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

static void report_arguments(int argc, char **argv)
{
	for (int i = 0; i < argc; i++)
		printf("  argv[%d] = \"%s\"\n", i, argv[i]);
}

static void report_argument_sizes(int argc, char **argv)
{
	size_t bytes = 0;
	for (int i = 0; i < argc; i++)
		bytes += strlen(argv[i]);
	SHOW(argc);
	SHOW(bytes);
}

static void report_names(void)
{
	char name[16] = "", exe[PATH_MAX] = "";
	SHOW(prctl(PR_GET_NAME, name));
	SHOW(readlink("/proc/self/exe", exe, sizeof(exe) - 1) > 0);
	printf("  name = %s\n  exe = %s\n", name, last_component(exe));
	printf("  AT_EXECFN = %s\n", last_component((const char *)getauxval(AT_EXECFN)));
}

static void report_file(const char *path)
{
	FILE *file = fopen(path, "r");
	printf("  %s = ", path);
	for (int byte; file && (byte = getc(file)) != EOF;)
		putchar(byte ? byte : '|');
	putchar('\n');
}

static void report_auxiliary_vector(void)
{
	SHOW(getauxval(AT_PHDR) == (unsigned long)&__ehdr_start + __ehdr_start.e_phoff);
	SHOW(getauxval(AT_PHNUM) == __ehdr_start.e_phnum);
	SHOW(getauxval(AT_PHENT));
	SHOW(getauxval(AT_ENTRY) == (unsigned long)_start);
	SHOW(getauxval(AT_BASE) != 0);
	SHOW(getauxval(AT_PAGESZ));
	SHOW(getauxval(AT_HWCAP2));
	SHOW(getauxval(AT_MINSIGSTKSZ));
	SHOW(getauxval(AT_CLKTCK));
	SHOW(getauxval(AT_SECURE));
	SHOW(getauxval(AT_RANDOM) != 0);
	SHOW(getauxval(AT_SYSINFO_EHDR) != 0);
	SHOW(getauxval(AT_UID) == getuid() && getauxval(AT_EUID) == geteuid());
	SHOW(getauxval(AT_GID) == getgid() && getauxval(AT_EGID) == getegid());
	printf("  AT_PLATFORM = %s\n", (const char *)getauxval(AT_PLATFORM));
}

static void report_memory(void)
{
	static const char zeros[sizeof(zero_filled)];
	struct timespec now;
	SHOW(thread_local_value);
	SHOW(memcmp(zero_filled, zeros, sizeof(zeros)));
	SHOW(sbrk(1 << 20) != (void *)-1);
	SHOW(clock_gettime(CLOCK_MONOTONIC, &now));
}

static void report_inherited_state(void)
{
	struct sigaction ignored, handled;
	sigset_t blocked, pending;
	for (int fd = 3; fd < 1024; fd++)
		if (fcntl(fd, F_GETFD) >= 0)
			printf("  descriptor %d is open\n", fd);
	sigaction(SIGUSR1, NULL, &ignored);
	sigaction(SIGUSR2, NULL, &handled);
	sigprocmask(SIG_BLOCK, NULL, &blocked);
	sigpending(&pending);
	SHOW(ignored.sa_handler == SIG_IGN);
	SHOW(handled.sa_handler == SIG_DFL);
	SHOW(sigismember(&blocked, SIGHUP));
	SHOW(sigismember(&pending, SIGHUP));
	SHOW(umask(0));
	SHOW(access("marker", F_OK));
	SHOW(getpid() == gettid());
}

int main(int argc, char **argv)
{
	const char *report = getenv("REPORT") ?: "arguments";
	if (strstr(report, "arguments"))
		report_arguments(argc, argv);
	if (strstr(report, "sizes"))
		report_argument_sizes(argc, argv);
	if (strstr(report, "names"))
		report_names();
	if (strstr(report, "proc")) {
		report_file("/proc/self/cmdline");
		report_file("/proc/self/environ");
	}
	if (strstr(report, "auxv"))
		report_auxiliary_vector();
	if (strstr(report, "memory"))
		report_memory();
	if (strstr(report, "state"))
		report_inherited_state();
	return 7;
}
