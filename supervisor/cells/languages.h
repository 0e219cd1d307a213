/*
 * The languages of cells, and how each one's program in guest/interpreters is started. That program arrives
 * on stdin, so that neither `ps` nor `pkill -f` meets its text. Each cell follows as "SIZE MARKER\n" and its
 * code; the marker is given without its first byte.
 */
#pragma once

#include "base/buffer.h"

struct source_file {
	const char *name;
	const char *start, *end;
};

struct language {
	const char *name, *title;
	const char *program, *flag;
	/* Code that runs the first source, with that one's size between the two parts. */
	const char *before_size, *after_size;
	/* Ends with one that has no name. The others are sent as cells are, with a name for a marker. */
	const struct source_file *sources;
	bool takes_preload;
};

#define DEFAULT_LANGUAGE "python"

/* NULL if there is none. */
const struct language *language_named(const char *name);
int report_unknown_language(const char *name);
char *language_first_code(const struct language *language);
void language_add_sources(const struct language *language, struct buffer *input);
