/*
 * Taking a tracee's stop from the kernel, after waitid(WNOWAIT) has shown it. What is taken but is not the
 * taker's to deal with waits here for the tracer's loop; like the kernel's, that queue is the whole
 * process's.
 */
#pragma once

#include <signal.h>

#include "base/base.h"

#define NO_STOP (-1)

bool shows_stop(const siginfo_t *seen);
/* Gives the signal, with the event above it. NO_STOP if the task has been killed since it was seen. */
int take_stop_code(const siginfo_t *seen);

void put_back_status(pid_t tid, int status);
bool take_status_put_back(pid_t *tid, int *status);
