/* The requests to pause and to resume. */
#include "emulation/process/pause.h"
#include "supervisor/control/handlers.h"

/* Or another client has resumed it meanwhile. */
static bool all_have_stopped(struct control_call *call)
{
	return !sandbox_is_paused(call->server->sandbox) || !pause_is_under_way(call->server->sandbox);
}

static int finish(struct control_call *call, const struct call_wait *wait UNUSED)
{
	return call_done(call);
}

int handle_pause(struct control_call *call, const Trapbox__Request *request UNUSED)
{
	sandbox_pause(call->server->sandbox);
	return call_wait_until(call, (struct call_wait){all_have_stopped, .finish = finish});
}

int handle_resume(struct control_call *call, const Trapbox__Request *request UNUSED)
{
	sandbox_resume(call->server->sandbox);
	return call_done(call);
}
