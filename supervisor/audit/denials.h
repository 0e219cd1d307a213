/* What was denied during a run, counted, and what the user could do about it. */
#pragma once

#include "emulation/core/events.h"
#include "supervisor/view/view.h"

/* Of each of the two tables. The one that was met longest ago makes room. */
#define MAX_DENIALS 512

struct denial {
	enum event_kind kind;
	enum obstacle obstacle;
	char *target, *why;
	bool makes_folder;
	uint64_t count, sequence;

	char *flags;       /* that would allow it, quoted for a shell; or NULL */
	char *alternative; /* another way, in words; or NULL */
	enum {
		RELEVANCE_NONE, /* a probe that programs make as a matter of course */
		RELEVANCE_LOW,
		RELEVANCE_HIGH,
	} relevance;
	UT_hash_handle hh;
	char key[];
};

struct denials {
	struct denial *certain;
	struct denial *misses; /* of files that the host may not have either */
	uint64_t sequence;
};

void denials_add(struct denials *denials, const struct event *event);
/*
 * Call when no guest is left: it looks at the host. Leaves in `certain` all that the policy really denied,
 * with its flags, the likeliest cause of a failure first.
 */
void denials_explain(struct denials *denials, const struct view *view);
void denials_print_hints(const struct denials *denials);
void denials_free(struct denials *denials);

/* hints.c */

/* Fills in the last three fields for a file. False if the host would have failed the call too. */
bool find_hint(struct denial *denial, const struct view *view);
/* Whether programs look for this path whatever they are asked to do. */
bool is_routine_probe(const struct view *view, const char *path);
/* Whether mounting this host folder would show far more than one job needs. */
bool is_too_broad(const struct view *view, const char *folder);
/* What to mount for the sake of a host file: its folder if that is safe, else the file alone. */
char *place_to_mount(const struct view *view, const char *path, bool is_folder);
/* "FLAG VALUE", with the value quoted for a shell if it needs to be. */
char *flag_text(const char *flag, const char *value);
