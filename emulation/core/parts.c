#include "emulation/core/parts.h"

#include <stddef.h>

typedef void any_hook(void);
#define HOOK_COUNT (sizeof(struct hooks) / sizeof(any_hook *))

struct wiring wiring;

static size_t reserve(size_t *total, size_t bytes)
{
	const size_t offset = *total;
	*total += roundup(bytes, _Alignof(max_align_t));
	return offset;
}

static void add_hooks(const struct hooks *hooks, size_t counts[HOOK_COUNT])
{
	any_hook *columns[HOOK_COUNT];
	memcpy(columns, hooks, sizeof(columns));
	for (size_t i = 0; i < HOOK_COUNT; i++)
		if (columns[i])
			memcpy((char *)&wiring.hooks[counts[i]++] + i * sizeof(*columns), &columns[i],
			       sizeof(*columns));
}

void parts_install(struct part *const *parts, call_handler *const *handlers)
{
	if (wiring.handlers)
		return;
	wiring.handlers = handlers;
	size_t counts[HOOK_COUNT] = {0};
	for (struct part *part; (part = *parts); parts++) {
		part->index = wiring.part_count++;
		wiring.parts[part->index] = part;
		part->offsets.process = reserve(&wiring.sizes.process, part->process_bytes);
		part->offsets.task = reserve(&wiring.sizes.task, part->task_bytes);
		add_hooks(&part->hooks, counts);
	}
}
