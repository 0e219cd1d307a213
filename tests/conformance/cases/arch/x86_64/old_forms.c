/* Old calls whose arguments or results are not those of the calls that have taken their place. */
#include "../../case.h"

#include <sys/time.h>
#include <utime.h>

struct old_dirent {
	unsigned long d_ino;
	long d_off;
	unsigned short d_reclen;
	char d_name[]; /* the type is the record's last byte */
};

FILE_CASE(getdents_old_records)
{
	char *buffer = malloc(PAGE), *records[16];
	size_t count = 0;
	make_one_of_each_type();
	long size = SHOW(syscall(SYS_getdents, open(".", O_RDONLY), buffer, PAGE));
	for (long at = 0; at < size && count < COUNT_OF(records);) {
		struct old_dirent *entry = (struct old_dirent *)(buffer + at);
		at += entry->d_reclen;
		records[count++] = format("%s:%d:%d", entry->d_name, buffer[at - 1], entry->d_reclen);
	}
	SHOW_TEXT(sorted_and_joined(records, count));
}

FILE_CASE(older_calls_set_times)
{
	int fd = open_new_file("f", "");
	SHOW(syscall(SYS_utime, "f", &(struct utimbuf){1, 2}));
	SHOW_TEXT(times_of("f"));
	SHOW(syscall(SYS_utimes, "f", (struct timeval[]){{3, 4}, {5, 6}}));
	SHOW_TEXT(times_of("f"));
	SHOW(syscall(SYS_futimesat, fd, NULL, (struct timeval[]){{7, 8}, {9, 10}}));
	SHOW_TEXT(times_of("f"));
	SHOW(syscall(SYS_utimes, "f", (struct timeval[]){{0, 1000000}, {0, 0}}));
	SHOW(syscall(SYS_utime, "f", NULL));
	SHOW_TEXT(times_of("f"));
}

CASE(old_forms_of_time_and_of_waiting)
{
	const struct gate gate = new_gate();
	fd_set set;
	FD_ZERO(&set);
	FD_SET(gate.fds[0], &set);
	struct timeval timeout = {0, 2000};
	SHOW(syscall(SYS_select, gate.fds[0] + 1, &set, NULL, NULL, &timeout));
	SHOW(timeout.tv_usec);
	open_gate(gate);
	FD_SET(gate.fds[0], &set);
	timeout = (struct timeval){0, 100900000};
	SHOW(syscall(SYS_select, gate.fds[0] + 1, &set, NULL, NULL, &timeout));
	CHECK(timeout.tv_sec > 90 && timeout.tv_sec <= 100 && timeout.tv_usec < 1000000);
	SHOW(syscall(SYS_select, 0, NULL, NULL, NULL, &(struct timeval){0, -1}));
	SHOW(syscall(SYS_select, 0, NULL, NULL, NULL, bad_pointer));

	SHOW(syscall(SYS_alarm, 100));
	SHOW(syscall(SYS_alarm, 1));
	SHOW(syscall(SYS_alarm, 0));

	time_t seconds = 0;
	CHECK(syscall(SYS_time, &seconds) == seconds && labs(seconds - time(NULL)) < 10);
	SHOW(syscall(SYS_time, bad_pointer));
}

CASE(fork_keeps_the_registers_of_both)
{
	long result = SYS_fork, first = 11, second = 22;
	fflush(stdout);
	__asm__ volatile("syscall" : "+a"(result), "+D"(first), "+S"(second) : : "rcx", "r11", "memory");
	if (result == 0)
		_exit((int)(first + second));
	SHOW(first + second);
	SHOW_TEXT(wait_for((pid_t)result));
}
