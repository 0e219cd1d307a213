#include "emulation/core/parts.h"

struct part seed_part;
