#include "emulation/core/parts.h"

struct part layout_part;
