/*
 * What the tests' programs need to know of the machine.
 *
 * x86-64 has old forms of calls, such as open and fork, which libc seldom makes. OLD_CALL(open, ...) makes
 * one, or else the call that has taken its place. OLD_NUMBER(open) is that call's number, and OLD_PATH(path)
 * the arguments by which it takes a path.
 *
 * A tracer has a `struct registers`, with the `number` of the call. PC, SP, FIRST_ARGUMENT and RESULT name
 * the others.
 */
#pragma once

/* From TRAPBOX_TEST_SLOWNESS. */
#ifndef SLOWNESS
#define SLOWNESS 1
#endif

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

#define PAGE ((long)getpagesize())

#ifdef __x86_64__
#include "x86_64/machine.h"
#else
#include "aarch64/machine.h"
#endif
