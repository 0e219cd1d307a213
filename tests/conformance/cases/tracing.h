/* What the cases of ptrace share. */
#pragma once

#include "case.h"

/* The child returns from here once its tracer lets it go on. */
pid_t start_tracee(long options);
const char *next_stop(pid_t tid);
/* The stop that follows the request. */
const char *after(enum __ptrace_request request, pid_t tid, long signal);
struct registers registers_of(pid_t tid);
siginfo_t info_of(pid_t tid);
