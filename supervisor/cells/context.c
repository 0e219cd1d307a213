#include "supervisor/cells/context.h"

#define SET_UP_MS 120000

static void wake(struct context *context)
{
	if (context->wake.state == IO_IDLE)
		reactor_post(context->server->sandbox->reactor, &context->wake);
}

static void turn_free(struct turn *turn)
{
	DL_DELETE(turn->context->turns, turn);
	cell_free(&turn->cell);
	free(turn);
}

static bool is_running(const struct turn *turn)
{
	return turn && turn->cell.interpreter;
}

static bool ends_interpreter(const struct turn *turn)
{
	return turn->kind == TURN_RESET || turn->kind == TURN_REMOVE;
}

static void on_news(struct control_call *call)
{
	wake(((struct turn *)call->data)->context);
}

static void cancel(struct control_call *call)
{
	struct turn *turn = call->data;
	on_news(call);
	if (is_running(turn))
		cell_stop(&turn->cell, "cancelled");
	else
		call_fail(call, ERROR_KIND(FAILED), -ECANCELED, NULL);
}

static void release(struct control_call *call)
{
	struct turn *turn = call->data;
	turn->cell.call = NULL;
	wake(turn->context);
	if (is_running(turn) && turn->cell.more_bytes)
		cell_stop(&turn->cell, "cancelled");
}

/* Takes the turn out of the line, and leaves its call for the caller to end. That may be NULL. */
static struct control_call *turn_leave(struct turn *turn)
{
	struct control_call *call = turn->cell.call;
	static const struct call_kind over = {0};
	if (call)
		call->kind = &over;
	turn_free(turn);
	return call;
}

static void turn_fail(struct turn *turn, Trapbox__Error__Kind kind, int err, const char *message)
{
	struct control_call *call = turn_leave(turn);
	if (call)
		call_fail(call, kind, err, message);
}

static void context_free(struct context *context, Trapbox__Error__Kind kind, int err, const char *message)
{
	while (context->turns)
		turn_fail(context->turns, kind, err, message);
	if (context->interpreter)
		interpreter_free(context->interpreter);
	reactor_cancel(context->server->sandbox->reactor, &context->wake);
	DL_DELETE(context->server->contexts, context);
	message_free(&context->settings);
	free(context);
}

static void drop_interpreter(struct context *context)
{
	interpreter_free(TAKE(context->interpreter));
}

static void start_interpreter(struct context *context)
{
	context->interpreter = interpreter_start(context->server, context->settings, &context->wake);
	struct turn *turn = NEW(struct turn);
	*turn = (struct turn){TURN_SET_UP, context, .cell.timeout_ms = SET_UP_MS};
	for (size_t i = 0; i < context->settings->n_preload; i++)
		buffer_printf(&turn->cell.code, "import %s\n", context->settings->preload[i]);
	DL_PREPEND(context->turns, turn);
}

/* Those that follow give whether the context can go on at once. It may have been freed if not. */

static bool finish_set_up(struct turn *turn)
{
	struct context *context = turn->context;
	AUTO_FREE char *failure = cell_explain_start(&turn->cell, context->settings);
	turn_free(turn);
	if (!failure)
		return true;
	drop_interpreter(context);
	struct turn *next = context->turns;
	if (next && next->kind == TURN_OPEN) {
		context_free(context, ERROR_KIND(NO_INTERPRETER), -ENOEXEC, failure);
		return false;
	}
	if (next && next->kind == TURN_CODE)
		turn_fail(next, ERROR_KIND(NO_INTERPRETER), -ENOEXEC, failure);
	return true;
}

static bool run_cell(struct turn *turn)
{
	struct context *context = turn->context;
	if (!is_running(turn))
		cell_begin(&turn->cell, context->interpreter);
	if (!cell_pump(&turn->cell))
		return false;
	if (turn->kind == TURN_SET_UP)
		return finish_set_up(turn);
	const bool is_heard = turn->cell.call;
	cell_send_verdict(&turn->cell, context->loss_is_untold);
	turn_free(turn);
	context->loss_is_untold &= !is_heard;
	if (is_heard && context->interpreter->end)
		drop_interpreter(context);
	return true;
}

static bool end_interpreter(struct turn *turn)
{
	struct context *context = turn->context;
	if (context->interpreter) {
		interpreter_kill(context->interpreter);
		return false;
	}
	const bool removes = turn->kind == TURN_REMOVE;
	struct control_call *call = turn_leave(turn);
	if (call)
		call_done(call);
	context->loss_is_untold = false;
	if (removes)
		context_free(context, ERROR_KIND(FAILED), -ENOENT, "the context has been removed");
	return !removes;
}

static bool take_turn(struct context *context)
{
	struct turn *turn = context->turns;
	if (context->interpreter && context->interpreter->end && !is_running(turn)) {
		drop_interpreter(context);
		context->loss_is_untold = true;
	}
	if (!turn) {
		if (context->interpreter)
			interpreter_read_idly(context->interpreter);
		return false;
	}
	if (ends_interpreter(turn))
		return end_interpreter(turn);
	if (turn->kind != TURN_SET_UP && !turn->cell.call && !is_running(turn)) {
		turn_free(turn);
	} else if (!context->interpreter) {
		start_interpreter(context);
	} else if (turn->kind == TURN_OPEN) {
		Trapbox__Context description = context_describe(context);
		call_finish(turn_leave(turn), RESPONSE(CONTEXT, context, &description));
	} else {
		return run_cell(turn);
	}
	return true;
}

static void on_wake(struct io_op *op, int result UNUSED)
{
	struct context *context = CONTAINER_OF(op, struct context, wake);
	while (take_turn(context))
		;
}

struct context *context_new(struct control_server *server, const Trapbox__Context *settings)
{
	AUTO_BUFFER struct buffer packed = {0};
	message_pack(&packed, &settings->base);
	struct context *context = NEW(struct context);
	*context = (struct context){server,
				    trapbox__context__unpack(NULL, packed.length, (uint8_t *)packed.data),
				    .wake.done = on_wake};
	DL_APPEND(server->contexts, context);
	return context;
}

/* Those whose calls have gone would pile up behind a cell that never ends. */
static void drop_idle_turns(struct context *context)
{
	struct turn *turn, *next;
	DL_FOREACH_SAFE(context->turns, turn, next)
		if (!turn->cell.call && !is_running(turn) && !ends_interpreter(turn))
			turn_free(turn);
}

struct cell *context_add_turn(struct context *context, enum turn_kind kind, struct control_call *call)
{
	static const struct call_kind call_kind = {on_news, on_news, .cancel = cancel, .release = release};
	drop_idle_turns(context);
	struct turn *turn = call->data = NEW(struct turn), *first = context->turns;
	*turn = (struct turn){kind, context, .cell.call = call};
	call->kind = &call_kind;
	context->is_going |= kind == TURN_REMOVE;
	if (!ends_interpreter(turn)) {
		DL_APPEND(context->turns, turn);
	} else if (is_running(first)) {
		cell_kill(&first->cell, "cancelled");
		DL_APPEND_ELEM(context->turns, first, turn);
	} else {
		DL_PREPEND(context->turns, turn);
	}
	wake(context);
	return &turn->cell;
}

Trapbox__Context context_describe(const struct context *context)
{
	const Trapbox__Context *settings = context->settings;
	return *MESSAGE(Context, context, .name = settings->name, .language = settings->language,
			.workdir = settings->workdir);
}

void context_end(struct context *context)
{
	struct turn *turn = context->turns;
	if (is_running(turn) && turn->kind == TURN_CODE) {
		interpreter_note_sandbox_end(context->interpreter);
		run_cell(turn);
	}
	context_free(context, ERROR_KIND(ENDED), -ESHUTDOWN, "the sandbox has ended");
}
