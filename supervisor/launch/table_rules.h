/* The filter's part in approved opens; see guest/approved.h. */
#pragma once

#include "emulation/core/call.h"

/* They must come before any other rule. */
void add_table_rules(struct buffer *program);
/* Whether they let that call pass. */
bool is_approved_open(const struct call *call);
