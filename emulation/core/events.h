/*
 * What the guest tries to do, told to the sandbox's observer, who may record it, ask the user or end the
 * sandbox.
 *
 * Denials are always told. What is allowed is told only if someone wants it, so test events_wanted() before
 * working to describe it. An event and its strings need last only for the call.
 */
#pragma once

#include "emulation/core/call.h"

enum event_kind {
	EVENT_EXEC,
	EVENT_OPEN,
	EVENT_CHANGE,
	EVENT_CONNECT,
	EVENT_DNS,
	EVENT_LIMIT,
	EVENT_EXIT,
	EVENT_LOOK, /* stat, access, chdir and the like */
	EVENT_HTTP, /* a request that the gateway has read. It is told afterwards */
};

/* What of the policy's making stood between the guest and a file. */
enum obstacle {
	OBSTACLE_NONE,
	OBSTACLE_HIDDEN,
	OBSTACLE_HIDDEN_BELOW,
	OBSTACLE_WITHHELD, /* see SECRET_WITHHELD */
	OBSTACLE_NOT_MOUNTED,
	OBSTACLE_PRIVATE_FOLDER, /* it is not in the sandbox's own /tmp or $HOME, but may be in the host's */
	OBSTACLE_READ_ONLY,
	OBSTACLE_NOT_PUBLIC,
};

struct event {
	enum event_kind kind;
	pid_t pid;          /* 0 if unknown */
	unsigned sandbox;   /* the number of the child in which it happened; 0 for the observer's own */
	const char *target; /* a path, HOST:PORT, a name, or a limit */
	bool denied;
	const char *why; /* for a denial, a few words; may be NULL */
	/* The flag that would allow it, as "--allow-net" and "example.com:443". NULL if none would. */
	const char *flag, *flag_value;

	/* For connect, dns and http. */
	const char *host; /* a name, or an address as text with no brackets; NULL for a Unix socket */
	unsigned port;    /* 0 for dns */

	/* For http, whose target is METHOD HOST:PORT/PATH. `why` of one that passed is the rule that allowed
	 * it. */
	const char *method, *path;
	unsigned status; /* 0 if the guest got none */
	bool carried_secret;

	/* For files and programs, whose target is the path with every link resolved. */
	const char *call;
	const char *spelled;    /* the absolute path as the guest gave it; may be NULL */
	const char *moved_from; /* for the new name in a rename */
	bool moves_folder;
	struct vfs_node *node; /* NULL if there is none, or it was not looked up */
	int error;             /* negative */
	enum obstacle obstacle;
};

enum answer {
	ANSWER_NO,
	ANSWER_YES,
	ANSWER_PENDING,
};

struct observer {
	bool wants_allowed, wants_looks;
	/* Optional. Sees a file before it is opened, changed or run; false is as from event_tell(). */
	bool (*screen)(struct observer *observer, const struct event *event);
	/* Optional. Whether a connection to some port of this name would end the sandbox. */
	bool (*watches_name)(struct observer *observer, const char *name);
	/* Optional. Whether the policy allows this program. */
	bool (*allows_exec)(struct observer *observer, const struct event *event);
	/* Optional. Gets a descriptor of the first program that runs, and does not keep it. */
	void (*on_first_program)(struct observer *observer, int fd);
	bool (*tell)(struct observer *observer, const struct event *event);
	enum answer (*ask)(struct observer *observer, const struct event *event); /* NULL without --ask */
};

/* A walk that has ended with `err`, at `node` or at the name in `parent`. Either or both may be NULL. */
struct walk_outcome {
	const struct vfs_walk *walk; /* NULL for a file given by descriptor */
	const char *path;
	bool followed;
	int err;
	struct vfs_node *node;
	const struct vfs_parent *parent;
};

enum event_kind kind_of_call(int number);
/* By its number: an open, or a change of a name or of attributes. */
bool call_may_change_file(const struct call *call);

static inline bool events_wanted(const struct sandbox *sandbox)
{
	return sandbox->observer && sandbox->observer->wants_allowed;
}

/* Call before it takes effect. False means that the sandbox is being ended, and it must not take effect. */
static inline bool event_tell(struct sandbox *sandbox, const struct event *event)
{
	struct observer *observer = sandbox->observer;
	return !observer || !(event->denied || observer->wants_allowed) || observer->tell(observer, event);
}

static inline bool events_can_ask(const struct sandbox *sandbox)
{
	return sandbox->observer && sandbox->observer->ask;
}

/*
 * Whether a name that is not allowed should get an address all the same, to see which port the guest wants.
 */
static inline bool events_await_connection(const struct sandbox *sandbox, const char *name)
{
	struct observer *observer = sandbox->observer;
	return events_can_ask(sandbox) ||
	       (observer && observer->watches_name && observer->watches_name(observer, name));
}

/*
 * Puts what the policy denies to the user. While the answer is pending, park the call and ask again at each
 * retry. An answer holds for its kind and target until the sandbox ends. Tell the outcome afterwards.
 */
static inline enum answer event_ask(struct sandbox *sandbox, const struct event *event)
{
	return events_can_ask(sandbox) ? sandbox->observer->ask(sandbox->observer, event) : ANSWER_NO;
}
