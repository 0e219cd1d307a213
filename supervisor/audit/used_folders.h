/* Turns the many host files that a command used into the few folders that a policy should name. */
#pragma once

#include "supervisor/view/view.h"

/* Folders are merged into their parents until this few are left, or none can be merged safely. */
#define FEW_PLACES 12

struct place {
	char *path;
	bool is_changed;
	bool is_only_looked_at; /* a folder whose contents were not used, so far as is known */
};

struct places {
	struct place *items;
	size_t count;
};

/* Takes over `place.path`. */
void places_add(struct places *places, struct place place);
/* Leaves them sorted, with none that another covers. `view` is the one that they would be added to. */
void places_reduce(struct places *places, const struct view *view);
void places_free(struct places *places);
