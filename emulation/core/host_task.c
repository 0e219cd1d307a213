#include "emulation/core/host_task.h"

#include <signal.h>
#include <sys/sysinfo.h>

#include "base/clock.h"
#include "base/files.h"

/* The file lists every supplementary group. */
#define MAX_STATUS_BYTES (1 << 20)
#define IGNORED_BY_DEFAULT \
	(SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH))

int host_status_read(pid_t pid, struct host_status *status)
{
	AUTO_CLOSE int fd = open(short_printf("/proc/%d/stat", pid).text, O_RDONLY | O_CLOEXEC);
	char text[256];
	ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);
	text[MAX(length, 0)] = '\0';
	/* The name, which the guest chooses, ends at the last bracket. */
	char *field = strrchr(text, ')');
	if (!field || strlen(field) < 4)
		return -ESRCH;
	status->state = field[2];
	status->parent = (pid_t)strtol(field + 3, &field, 10);
	status->group = (pid_t)strtol(field, &field, 10);
	status->session = (pid_t)strtol(field, &field, 10);
	status->terminal = (unsigned)strtol(field, &field, 10);
	return 0;
}

int host_status_fields(pid_t pid, int first, size_t count, uint64_t *values)
{
	AUTO_BUFFER struct buffer text = {0};
	int err = read_file_at(AT_FDCWD, short_printf("/proc/%d/stat", pid).text, &text, MAX_STATUS_BYTES);
	char *field = err ? NULL : strrchr(buffer_text(&text), ')');
	for (int number = 2; field && number < first; number++)
		field = strchr(field + 1, ' ');
	for (size_t i = 0; field && i < count; i++)
		values[i] = strtoull(field, &field, 10);
	return field ? 0 : err ?: -ESRCH;
}

int host_signals_read(pid_t tid, struct host_signals *signals)
{
	AUTO_BUFFER struct buffer status = {0};
	int err =
		read_file_at(AT_FDCWD, short_printf("/proc/%d/status", tid).text, &status, MAX_STATUS_BYTES);
	if (err)
		return err;
	const char *text = buffer_text(&status);
	*signals = (struct host_signals){
		.pending = number_after(text, "\nSigPnd:", 16, 0) | number_after(text, "\nShdPnd:", 16, 0),
		.blocked = number_after(text, "\nSigBlk:", 16, 0),
		.ignored = number_after(text, "\nSigIgn:", 16, 0),
		.caught = number_after(text, "\nSigCgt:", 16, 0),
	};
	signals->is_known = strstr(text, "\nSigCgt:");
	if (signals->is_known)
		signals->without_effect = signals->ignored | (IGNORED_BY_DEFAULT & ~signals->caught);
	return 0;
}

bool host_signal_is_ignored(pid_t tid, int signal)
{
	struct host_signals signals;
	return host_signals_read(tid, &signals) == 0 && (signals.without_effect & SIGNAL_BIT(signal));
}

int host_call_of(pid_t tid)
{
	AUTO_CLOSE int fd = open(short_printf("/proc/%d/syscall", tid).text, O_RDONLY | O_CLOEXEC);
	char text[16] = "", *end;
	if (fd < 0 || read(fd, text, sizeof(text) - 1) <= 0)
		return -1;
	const long number = strtol(text, &end, 10);
	return end == text ? -1 : (int)number;
}

uint64_t process_cpu_ns(pid_t pid)
{
	const unsigned exact_total = 2;
	struct timespec time;
	return clock_gettime((clockid_t)(~(unsigned)pid << 3 | exact_total), &time)
		       ? 0
		       : time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

bool host_can_swap(void)
{
	struct sysinfo machine;
	return sysinfo(&machine) || machine.totalswap;
}
