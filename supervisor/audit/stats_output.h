/* What --stats has counted, for people and for the report. */
#pragma once

#include <jansson.h>

#include "emulation/measure/stats.h"

void stats_print(struct stats *stats);
/* The caller owns the result. */
json_t *stats_as_json(struct stats *stats);
