/* --ask: puts denials to the user one at a time, and remembers the answers. */
#pragma once

#include "emulation/core/events.h"

/* Past this many different ones the answer is no, so that a guest cannot wear the user down. */
#define MAX_QUESTIONS 100

struct questions;

/* Reports what fails. */
int questions_open(struct questions **opened, struct sandbox *sandbox, const char *command,
		   mode_t caller_umask);
enum answer questions_ask(struct questions *questions, const struct event *event);
void questions_close(struct questions *questions);
