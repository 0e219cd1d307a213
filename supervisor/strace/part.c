#include "emulation/core/parts.h"

struct part strace_part;
