/* The filter's part in approved opens; see guest/approved.h. */
#pragma once

#include "emulation/core/call.h"

/* These keep the table as it is, and must come before any other rule. */
void add_table_guards(struct buffer *program);
void add_approved_opens(struct buffer *program);
/* Whether that rule lets the call pass. */
bool is_approved_open(const struct call *call);
