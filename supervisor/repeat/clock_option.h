/* The value of --clock. */
#pragma once

#include "base/base.h"

/* What is wrong with it, or NULL. */
const char *clock_option_check(const char *text);
