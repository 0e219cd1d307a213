/* The filter's part in approved opens; see guest/approved.h. */
#pragma once

#include "base/buffer.h"

/* They must come before any other rule. */
void add_table_rules(struct buffer *program);
