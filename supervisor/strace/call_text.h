/* A call in the words of strace(1). The text is printable ASCII, whatever the guest's memory holds. */
#pragma once

#include "emulation/core/table.h"
#include "emulation/core/task.h"

struct call_text {
	int number;
	uint64_t args[6];
	struct buffer line;
	unsigned shown; /* arguments */
};

/* At the entry: the name, and the arguments up to the first that the call fills. */
void call_text_begin(struct call_text *text, const struct task *task);
/* The rest. `result` is NULL if there is none. */
void call_text_end(struct call_text *text, const struct task *task, const long *result);

struct short_text signal_text(int signal);

/* arch/signatures.c: a letter for each argument, as call_text.c explains. NULL for a call with no entry. */
extern const char *const call_signatures[ROW_LIMIT];
