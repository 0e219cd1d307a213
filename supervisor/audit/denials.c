#include "supervisor/audit/denials.h"

#include "base/message.h"

#define MAX_HINTS 4

static void denial_free(struct denial *denial)
{
	free(denial->why);
	free(denial->flags);
	free(denial->alternative);
	free(denial);
}

static bool is_miss(enum obstacle obstacle)
{
	return obstacle == OBSTACLE_NOT_MOUNTED || obstacle == OBSTACLE_PRIVATE_FOLDER;
}

static struct denial *denial_new(const struct event *event, const char *key)
{
	struct denial *denial = xalloc(sizeof(*denial) + strlen(key) + 1);
	denial->target = strcpy(denial->key, key) + 1;
	denial->kind = event->kind;
	denial->obstacle = event->obstacle;
	denial->why = xstrdup(event->why ?: "not allowed");
	denial->makes_folder = event->call && starts_with(event->call, "mkdir");
	denial->flags = event->flag ? flag_text(event->flag, event->flag_value) : NULL;
	/* A limit has had a line of its own. */
	denial->relevance = event->kind == EVENT_LIMIT ? RELEVANCE_NONE : RELEVANCE_HIGH;
	return denial;
}

void denials_add(struct denials *denials, const struct event *event)
{
	char key[PATH_MAX + 2] = {(char)('a' + event->kind)};
	size_t length = strnlen(event->target, PATH_MAX) + 1;
	memcpy(key + 1, event->target, length - 1);

	struct denial **table = is_miss(event->obstacle) ? &denials->misses : &denials->certain, *denial;
	HASH_FIND(hh, *table, key, length, denial);
	if (denial) {
		HASH_DEL(*table, denial);
	} else if (HASH_COUNT(*table) == MAX_DENIALS) {
		struct denial *oldest = *table;
		HASH_DEL(*table, oldest);
		denial_free(oldest);
	}
	denial = denial ?: denial_new(event, key);
	denial->count++;
	denial->sequence = ++denials->sequence;
	HASH_ADD(hh, *table, key, length, denial);
}

/* Most programs give up at the error that matters, so the last one is the likeliest. */
static int likeliest_first(const struct denial *a, const struct denial *b)
{
	if (a->relevance != b->relevance)
		return (int)b->relevance - (int)a->relevance;
	return a->sequence < b->sequence ? 1 : -1;
}

void denials_explain(struct denials *denials, const struct view *view)
{
	struct denial *tables[] = {TAKE(denials->certain), TAKE(denials->misses)};
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		struct denial *denial = tables[i];
		HASH_CLEAR(hh, tables[i]);
		for (struct denial *next; denial; denial = next) {
			next = denial->hh.next;
			if (denial->obstacle && !find_hint(denial, view))
				denial_free(denial);
			else
				HASH_ADD(hh, denials->certain, key, strlen(denial->key), denial);
		}
	}
	HASH_SORT(denials->certain, likeliest_first);
}

static void print_hint(const struct denial *denial)
{
	static const char *const attempts[] = {
		[EVENT_EXEC] = "running",          [EVENT_OPEN] = "reading",   [EVENT_CHANGE] = "changing",
		[EVENT_CONNECT] = "connecting to", [EVENT_DNS] = "looking up", [EVENT_LOOK] = "looking for",
		[EVENT_HTTP] = "the request",
	};
	AUTO_BUFFER struct buffer line = {0};
	buffer_printf(&line, "denied %s %s (%s)", attempts[denial->kind], denial->target, denial->why);
	if (denial->flags)
		buffer_printf(&line, "; to allow it, add %s", denial->flags);
	if (denial->alternative)
		buffer_printf(&line, "; %s", denial->alternative);
	notice("%s", line.data);
}

void denials_print_hints(const struct denials *denials)
{
	AUTO_STRINGS struct strings hints = {0};
	const struct denial *first = denials->certain;
	for (const struct denial *denial = first; denial; denial = denial->hh.next) {
		if (!denial->relevance || denial->relevance < first->relevance)
			break;
		const char *hint = denial->flags ?: denial->target;
		if (strings_contain(&hints, hint))
			continue;
		if (hints.count < MAX_HINTS)
			print_hint(denial);
		strings_add(&hints, hint);
	}
	if (hints.count > MAX_HINTS)
		notice("and %zu more; --report FILE lists them", hints.count - MAX_HINTS);
}

void denials_free(struct denials *denials)
{
	HASH_FREE_ALL(denials->certain, denial_free);
	HASH_FREE_ALL(denials->misses, denial_free);
}
