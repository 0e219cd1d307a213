/*
 * The core knows tasks, descriptors and calls. All else is a part: a module that keeps state of its own in
 * each sandbox, process or task, and hears of events through hooks, as a Linux security module does.
 *
 * One list names the parts, and their hooks run in its order. It is installed once, and never changes.
 */
#pragma once

#include "emulation/core/hooks.h"

#define MAX_PARTS 48

struct part_sizes {
	size_t process, task;
};

struct part {
	/* It gets this much, zeroed. With no `sandbox_bytes`, it may set a pointer in the sandbox itself. */
	size_t sandbox_bytes, process_bytes, task_bytes;
	struct hooks hooks;

	size_t index;
	struct part_sizes offsets;
};

struct wiring {
	struct part *parts[MAX_PARTS];
	size_t part_count;
	struct part_sizes sizes;
	call_handler *const *handlers; /* by the number of the call */
	/* Those that have a hook come first in its column, so a hook that nobody has costs one test. */
	struct hooks hooks[MAX_PARTS + 1];
};

extern struct wiring wiring;

/* `parts` ends with NULL. Only the first call counts. */
void parts_install(struct part *const *parts, call_handler *const *handlers);

#define FOR_EACH_HOOK(each, name) for (const struct hooks *each = wiring.hooks; each->name; each++)

#define CALL_HOOKS(name, ...)                      \
	do {                                       \
		FOR_EACH_HOOK(hooks_, name)        \
			hooks_->name(__VA_ARGS__); \
	} while (0)

/* Runs them until one gives something other than 0, NULL or false, and gives that. */
#define ASK_HOOKS(name, ...)                                                                        \
	({                                                                                          \
		typeof(wiring.hooks->name(__VA_ARGS__)) answer_ = {0};                              \
		for (const struct hooks *hooks_ = wiring.hooks; !answer_ && hooks_->name; hooks_++) \
			answer_ = hooks_->name(__VA_ARGS__);                                        \
		answer_;                                                                            \
	})

/* For a hook that exactly one part has. */
#define THE_HOOK(name, ...) (wiring.hooks->name(__VA_ARGS__))

/* Each defines `accessor`, which gives the part's state. */
#define SANDBOX_STATE(accessor, tag, owner)                               \
	extern struct part owner;                                         \
	static inline struct tag *accessor(const struct sandbox *sandbox) \
	{                                                                 \
		return sandbox->states[(owner).index];                    \
	}

#define PROCESS_STATE(accessor, tag, owner)                                 \
	extern struct part owner;                                           \
	static inline struct tag *accessor(const struct process *process)   \
	{                                                                   \
		return (void *)(process->states + (owner).offsets.process); \
	}

#define TASK_STATE(accessor, tag, owner)                              \
	extern struct part owner;                                     \
	static inline struct tag *accessor(const struct task *task)   \
	{                                                             \
		return (void *)(task->states + (owner).offsets.task); \
	}

/* The pointer of a part with no `sandbox_bytes`, to set or to take. */
#define STATE_SLOT(sandbox, owner) ((sandbox)->states[(owner).index])
