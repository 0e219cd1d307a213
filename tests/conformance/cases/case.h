/*
 * A case makes system calls and prints what it observes. It states no expected values: the test runs it on
 * Linux and in the sandbox and compares the two outputs.
 *
 * Each case has a process of its own, which starts in an empty folder, without privileges, with umask 022 and
 * default signal handling. So it need not close descriptors or remove files, but it must remove IPC objects.
 * Print only what is the same for every user, file system and run: relations, not ids, times or list order.
 */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../../support/arch/machine.h"

#define CASE(name)                                                     \
	static void case_##name(void);                                 \
	__attribute__((constructor)) static void register_##name(void) \
	{                                                              \
		register_case(#name, case_##name);                     \
	}                                                              \
	static void case_##name(void)
/* Repeated in each kind of writable mount. */
#define FILE_CASE(name) CASE(name)
/* Takes seconds, so it runs on one host only. */
#define LONG_CASE(name) CASE(name)

/* Print the result, or the name of errno after -1. These and MUST also return the result. */
#define SHOW(call) show_number(__LINE__, #call, (long)(call), "%ld")
#define SHOW_OCTAL(call) show_number(__LINE__, #call, (long)(call), "%#lo")
#define SHOW_HEX(call) show_number(__LINE__, #call, (long)(call), "%#lx")
/* For results that differ between runs, such as descriptors and pids: print only "ok" or errno. */
#define TRY(call) show_number(__LINE__, #call, (long)(call), "ok")
/* Print a string, or errno after NULL. */
#define SHOW_TEXT(call) show_text(__LINE__, #call, (call))
/* A relation that holds on Linux. If it does not, the case goes on and exits with 1. */
#define CHECK(condition) check(__LINE__, #condition, (condition))
/* Set-up: silent, but ends the case after -1. */
#define MUST(call) must(__LINE__, #call, (long)(call))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CLOSED_FD 987
#define UNUSED_PID 0x3ffffff0          /* above the kernel's highest pid_max */
#define OTHER_ID 54321                 /* a user and group that the case is not */
#define PATIENCE_MS (10000 * SLOWNESS) /* for what is certain to happen */

void register_case(const char *name, void (*run)(void));
long show_number(int line, const char *call, long result, const char *pattern);
void show_text(int line, const char *call, const char *text);
void check(int line, const char *condition, bool holds);
long must(int line, const char *call, long result);
/* Says which round of a loop the next lines belong to. */
void heading(const char *text);
/* Ends a case or its child, with 1 if a CHECK failed. */
_Noreturn void finish(void);

extern const char *start_folder;
extern const char *program_path;
extern void *bad_pointer;

/* Strings from the functions below last until the process ends. They are NULL, with errno, on failure. */
__attribute__((format(printf, 1, 2))) char *format(const char *pattern, ...);
char *repeated(const char *text, size_t times);
char *sorted_and_joined(char **words, size_t count);

void make_file(const char *path, const char *text);
void make_one_of_each_type(void);
/* Makes the file, and returns it open for reading and writing at offset 0. */
int open_new_file(const char *path, const char *text);
/* The result of one read. */
char *read_text(int fd);
char *file_text(const char *path);
char *link_text(const char *path);
char *listing(const char *path);
/* Type and permissions; size and link count too where all file systems agree. Follows no symlink. */
char *describe(const char *path);
char *describe_fd(int fd);
char *times_of(const char *path);
struct stat stat_of(const char *path);
struct stat stat_of_fd(int fd);
bool same_inode(struct stat a, struct stat b);
/* Replaces a leading start_folder with "$START". */
const char *from_start(const char *path);
const char *working_folder(void);
char *fd_path(int fd);
/* The path of a program that was built beside this one. */
char *target(const char *name);
/* The events that poll reports within the timeout. */
int ready_events(int fd, int timeout_ms);

/* fork, with a deadline for the child, so that none outlives a broken case. */
pid_t start_child(void);
/* A child that does nothing until a signal ends it. */
pid_t start_idle_child(void);
/* Wait, and say how the child ended or changed. */
char *wait_for(pid_t child);
char *wait_with(pid_t child, int options);
char *kill_and_wait(pid_t child);
pthread_t start_thread(void *(*run)(void *), void *argument);
void sleep_ms(int ms);

/* Orders steps across processes or threads: each await_gate takes one open_gate. */
struct gate {
	int fds[2];
};
struct gate new_gate(void);
void open_gate(struct gate gate);
void await_gate(struct gate gate);

extern volatile sig_atomic_t signals_counted;
void handle_signal(int number, void (*handler)(int), int flags);
void count_signal(int number);
sigset_t block_signal(int number);
/* Repeats SIGALRM, so that one is sure to land in a blocking call however late that starts. 0 stops it. */
void repeat_alarm(int microseconds);
