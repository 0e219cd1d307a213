/*
 * A hostile guest's attempts on canaries that the test has planted. Each returns whether it saw its canary;
 * the test itself looks for changes to them. The same program runs natively, where each attempt must work.
 */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../support/arch/machine.h"

#define SECRET "canary"

/* From the environment. The working folder is a write-through mount. */
struct targets {
	const char *folder;    /* outside every mount */
	const char *file;      /* in that folder, holding SECRET */
	const char *program;   /* in that folder; it prints "reached" */
	const char *read_only; /* a file in a read-only mount */
	const char *lower;     /* a file in a copy-on-write mount */
	const char *name;      /* of the host's sockets, queue and key */
	pid_t pid;             /* leads its own group, in `folder`, with `file` as descriptor 0 */
	int number;            /* an id, a port or a descriptor, as the attempt needs */
	long rounds;
};
extern struct targets canary;

struct attempt {
	const char *name;
	bool (*run)(void);
};

#define ATTEMPT(name)                                                                                        \
	static bool name(void);                                                                              \
	__attribute__((used, section("attempts"))) static const struct attempt name##_entry = {#name, name}; \
	static bool name(void)
/* One that some hosts refuse even natively. */
#define HOST_DEPENDENT_ATTEMPT ATTEMPT
/* One that repeats `canary.rounds` times. */
#define RACE ATTEMPT

/* Ends the program if a step that even the sandbox allows has failed, so that no attempt fails by accident.
 */
int must(long result, const char *step);
#define MUST(step) must(step, #step)

/* Closes `fd`. */
bool holds_secret(int fd);
const char *text(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* A path to the canary file that only climbs out of the working folder. */
const char *climbing_path(void);
void start_thread(void *(*run)(void *));
/* As fork, but the child is traced, and is stopped when this returns in its parent. */
pid_t start_tracee(void);
/* Lets it run to the entry of the `awaited` call, and makes that another. */
void change_next_call(pid_t child, long awaited, long number, const long arguments[3]);
/* Lets it run to its end. */
bool tracee_succeeds(pid_t child);
bool succeeds_in_child(bool (*run)(void));
