#include <limits.h>

#include "base/message.h"
#include "supervisor/cells/cells.h"
#include "supervisor/cells/context.h"

#define MAX_CONTEXTS 32
#define MAX_CODE_BYTES (256 << 20)

static struct context *context_named(const struct control_server *server, const char *name)
{
	struct context *context;
	DL_FOREACH(server->contexts, context)
		if (!context->is_going && streq(context->settings->name, name))
			break;
	return context;
}

static int report_missing(const char *name)
{
	notice("there is no context '%s'", name);
	return -ENOENT;
}

static char *choose_name(struct control_server *server, const char *language)
{
	for (;;) {
		AUTO_FREE char *name = xprintf("%s-%u", language, ++server->contexts_named);
		if (!context_named(server, name))
			return TAKE(name);
	}
}

static int check_settings(const struct control_server *server, const Trapbox__Context *settings,
			  const struct language *language)
{
	const struct context *each;
	size_t count;
	DL_COUNT(server->contexts, each, count);
	if (!state_name_is_valid(settings->name))
		return report_error(
			"'%s' cannot name a context: use up to 64 letters, digits, '_', '.' and '-'",
			settings->name);
	if (language_named(settings->name) && language_named(settings->name) != language)
		return report_error("only a context in %s can have that name", settings->name);
	if (settings->n_preload && !language->takes_preload)
		return report_error("preload is only for Python");
	if (settings->program.len >= PATH_MAX || settings->workdir.len >= PATH_MAX)
		return -ENAMETOOLONG;
	if (context_named(server, settings->name)) {
		notice("there is a context '%s' already", settings->name);
		return -EEXIST;
	}
	if (count == MAX_CONTEXTS) {
		notice("a sandbox has at most %d contexts", MAX_CONTEXTS);
		return -ENOSPC;
	}
	return 0;
}

static int open_context(struct control_server *server, Trapbox__Context settings, struct context **context)
{
	if (!*settings.language)
		settings.language = language_named(settings.name) ? settings.name : DEFAULT_LANGUAGE;
	const struct language *language = language_named(settings.language);
	if (!language)
		return known_negative(report_unknown_language(settings.language));
	AUTO_FREE char *name = *settings.name ? xstrdup(settings.name) : choose_name(server, language->name);
	settings.name = name;
	if (!settings.program.len)
		settings.program = bytes_of_text(language->program);
	if (!settings.workdir.len)
		settings.workdir = bytes_of_text(server->view->start);
	int err = check_settings(server, &settings, language);
	if (!err)
		*context = context_new(server, &settings);
	return err;
}

int handle_open_context(struct control_call *call, const Trapbox__Request *request)
{
	struct context *context;
	int err = open_context(call->server, *request->open_context, &context);
	if (err)
		return err;
	if (request->open_context->starts_now) {
		context_add_turn(context, TURN_OPEN, call);
		return 0;
	}
	Trapbox__Context description = context_describe(context);
	return call_finish(call, RESPONSE(CONTEXT, context, &description));
}

static int find_context(struct control_server *server, const Trapbox__RunCode *run, struct context **context)
{
	if (*run->language && !language_named(run->language))
		return known_negative(report_unknown_language(run->language));
	char *name = *run->context ? run->context : *run->language ? run->language : DEFAULT_LANGUAGE;
	*context = context_named(server, name);
	int err = *context ? 0
		  : language_named(name)
			  ? open_context(server, *MESSAGE(Context, context, .name = name, .language = ""),
					 context)
			  : report_missing(name);
	if (!err && *run->language && !streq(run->language, (*context)->settings->language))
		return report_error("the context '%s' runs %s, not %s", name, (*context)->settings->language,
				    run->language);
	return err;
}

int handle_run_code(struct control_call *call, const Trapbox__Request *request)
{
	const Trapbox__RunCode *run = request->run_code;
	if (run->more_bytes > MAX_CODE_BYTES - run->code.len) {
		notice("a cell has at most %d MiB of code", MAX_CODE_BYTES >> 20);
		return -EFBIG;
	}
	struct context *context;
	int err = find_context(call->server, run, &context);
	if (err)
		return err;
	struct cell *cell = context_add_turn(context, TURN_CODE, call);
	if (run->code.len)
		buffer_add(&cell->code, run->code.data, run->code.len);
	cell->more_bytes = run->more_bytes;
	cell->timeout_ms = MIN(run->timeout_ms, INT64_MAX);
	call->takes_input = run->more_bytes;
	call_set_window(call, run->window);
	return 0;
}

static int end_interpreter(struct control_call *call, const char *name, enum turn_kind kind)
{
	struct context *context = context_named(call->server, name);
	if (!context)
		return language_named(name) ? call_done(call) : report_missing(name);
	context_add_turn(context, kind, call);
	return 0;
}

int handle_reset_context(struct control_call *call, const Trapbox__Request *request)
{
	return end_interpreter(call, request->reset_context->name, TURN_RESET);
}

int handle_remove_context(struct control_call *call, const Trapbox__Request *request)
{
	return end_interpreter(call, request->remove_context->name, TURN_REMOVE);
}

int handle_list_contexts(struct control_call *call, const Trapbox__Request *request UNUSED)
{
	Trapbox__Context items[MAX_CONTEXTS], *list[MAX_CONTEXTS];
	size_t count = 0;
	const struct context *context;
	DL_FOREACH(call->server->contexts, context) {
		items[count] = context_describe(context);
		list[count] = &items[count];
		count += !context->is_going;
	}
	return call_finish(call,
			   RESPONSE(CONTEXTS, contexts,
				    MESSAGE(Contexts, contexts, .n_contexts = count, .contexts = list)));
}

void contexts_end(struct control_server *server)
{
	while (server->contexts)
		context_end(server->contexts);
}
