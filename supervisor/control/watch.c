/* Events for the clients that ask for them. A slow client loses events; it never holds up a guest. */
#include <time.h>

#include "supervisor/audit/event_json.h"
#include "supervisor/control/handlers.h"
#include "vfs/core/cache_ops.h"

#define MAX_TARGET_BYTES 16384

struct watch_call {
	struct control_call *call;
	bool wants_allowed;
	uint64_t dropped;
	struct watch_call *prev, *next;
};

static void count_watch_of_allowed(struct control_server *server, int change)
{
	struct observer *observer = server->sandbox->observer;
	if (!observer)
		return;
	if (!server->watches_of_allowed)
		server->observer_wanted_allowed = observer->wants_allowed;
	server->watches_of_allowed += change;
	observer->wants_allowed = server->watches_of_allowed || server->observer_wanted_allowed;
}

static void release(struct control_call *call)
{
	AUTO_FREE struct watch_call *watch = call->data;
	DL_DELETE(call->server->watches, watch);
	count_watch_of_allowed(call->server, -watch->wants_allowed);
}

int handle_watch(struct control_call *call, const Trapbox__Request *request)
{
	static const struct call_kind kind = {.release = release};
	struct watch_call *watch = call->data = NEW(struct watch_call);
	*watch = (struct watch_call){.call = call, .wants_allowed = request->watch->allowed != 0};
	call->kind = &kind;
	DL_APPEND(call->server->watches, watch);
	count_watch_of_allowed(call->server, watch->wants_allowed);
	/* That withdraws the approved opens, which would make no event. */
	if (watch->wants_allowed)
		TELL_CACHE(&call->server->sandbox->vfs, empty, &call->server->sandbox->vfs);
	call_send(call, RESPONSE(DONE, done, EMPTY));
	return 0;
}

static void send_event(struct watch_call *watch, const struct event *event, uint64_t command)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	AUTO_FREE char *why = text_for_client(event->why);
	const ProtobufCBinaryData target = {strnlen(event->target, MAX_TARGET_BYTES),
					    (uint8_t *)event->target};
	call_send(watch->call,
		  RESPONSE(EVENT, event,
			   MESSAGE(Event, event, .time_us = now.tv_sec * 1000000ULL + now.tv_nsec / 1000,
				   .pid = event->pid, .event = (char *)event_name(event->kind),
				   .target = target, .denied = event->denied, .why = why, .command = command,
				   .dropped = watch->dropped)));
	watch->dropped = 0;
}

void watches_hear(struct control_server *server, const struct event *event, uint64_t command)
{
	struct watch_call *watch;
	DL_FOREACH(server->watches, watch) {
		if (!event->denied && !watch->wants_allowed)
			continue;
		if (connection_is_full(watch->call->connection))
			watch->dropped++;
		else
			send_event(watch, event, command);
	}
}
