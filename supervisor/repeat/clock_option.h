/* The value of --clock: a time as RFC 3339 writes it. */
#pragma once

#include <time.h>

#include "base/base.h"

/* It takes a kept one back. */
#define NO_CLOCK "none"

/* Each gives what is wrong with it, or NULL. */
const char *clock_option_parse(const char *text, struct timespec *time);
const char *clock_option_check(const char *text);
