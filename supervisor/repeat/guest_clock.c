#include "emulation/core/parts.h"

struct part guest_clock_part;
