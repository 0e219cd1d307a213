/* The last word on a cell: how it ended, why, what it used and what it was denied. */
#include "base/clock.h"
#include "base/message.h"
#include "supervisor/cells/cell.h"

#define EXIT_NOT_FOUND 127

/* NULL while the interpreter runs, and if it never did. */
static const Trapbox__Exit *exit_of(const struct cell *cell)
{
	const Trapbox__Response *end = cell->interpreter->end;
	return end && end->body_case == TRAPBOX__RESPONSE__BODY_EXIT ? end->exit : NULL;
}

static const char *reason_of(const struct cell *cell)
{
	const Trapbox__Exit *exit = exit_of(cell);
	if (exit && !streq(exit->reason, "exited") && !streq(exit->reason, "signaled") &&
	    !streq(exit->reason, "cancelled"))
		return exit->reason;
	return cell->stopped_by ?: cell->interpreter->end ? "crashed" : "finished";
}

static const char *error_name_for(const char *reason)
{
	return streq(reason, "timeout")                                 ? "TimeoutError"
	       : streq(reason, "memory")                                ? "MemoryError"
	       : streq(reason, "crashed")                               ? "InterpreterCrashed"
	       : streq(reason, "cancelled") || streq(reason, "stopped") ? "Cancelled"
									: "LimitExceeded";
}

static char *explain(const struct cell *cell, const char *reason)
{
	const char *title = cell->interpreter->language->title;
	const Trapbox__Exit *exit = exit_of(cell);
	if (reason == cell->stopped_by && streq(reason, "timeout"))
		return xprintf("the code ran for more than %g s", (double)cell->timeout_ms / 1000);
	if (reason == cell->stopped_by && streq(reason, "output"))
		return xprintf("the code printed more than %lu bytes", cell->max_output);
	if (cell->fault)
		return xprintf("%s was ended because %s", title, cell->fault);
	if (streq(reason, "cancelled"))
		return xstrdup("the code was cancelled");
	if (!exit)
		return xstrdup(cell->interpreter->end->error->message);
	if (*exit->message)
		return xstrdup(exit->message);
	if (!streq(reason, "crashed"))
		return xprintf("ended by %s", reason);
	return exit->signal ? xprintf("%s was ended by signal %d", title, exit->signal)
			    : xprintf("%s exited with %d", title, exit->exit_code);
}

static ProtobufCBinaryData bytes_of(const struct buffer *buffer)
{
	return (ProtobufCBinaryData){buffer->length, (uint8_t *)buffer->data};
}

/* Only an interpreter that has run is given a client's cell. */
void cell_send_verdict(struct cell *cell, bool state_was_lost)
{
	if (!cell->call)
		return;
	const struct interpreter *interpreter = cell->interpreter;
	const struct reply *reply = &cell->reply;
	const Trapbox__Exit *report = exit_of(cell) ?: interpreter->progress->progress;
	const char *reason = reason_of(cell);
	AUTO_FREE char *cause = streq(reason, "finished") ? NULL : explain(cell, reason);
	Trapbox__CodeError *error =
		MESSAGE(CodeError, code_error,
			.name = cause ? bytes_of_text(error_name_for(reason)) : bytes_of(&reply->error_name),
			.value = cause ? bytes_of_text(cause) : bytes_of(&reply->error_value),
			.traceback = bytes_of(&reply->traceback));
	const uint64_t cpu_ms = report->usage->cpu_ms;
	Trapbox__Usage *usage =
		MESSAGE(Usage, usage, .wall_ms = monotonic_ms() - cell->began_ms,
			.cpu_ms = cpu_ms - MIN(interpreter->cpu_ms, cpu_ms),
			.peak_memory_bytes = report->usage->peak_memory_bytes, .output_bytes = cell->printed);
	const bool has_failed = cause || reply->has_error;
	call_finish(cell->call, RESPONSE(EXECUTED, executed,
					 MESSAGE(Executed, executed, .reason = (char *)reason,
						 .error = has_failed ? error : NULL,
						 .state_lost = state_was_lost || interpreter->end,
						 .truncated = reply->truncated, .usage = usage,
						 .n_denials = report->n_denials, .denials = report->denials,
						 .hints = has_failed ? report->hints : "")));
}

static void add_lines(struct buffer *message, const char *text)
{
	AUTO_BUFFER struct buffer copy = {0};
	buffer_add_text(&copy, text);
	FOR_EACH_LINE(line, &copy) {
		buffer_add_text(message, "\n");
		buffer_add_escaped(message, line);
	}
}

char *cell_explain_start(const struct cell *cell, const Trapbox__Context *settings)
{
	const char *reason = reason_of(cell);
	const struct reply *reply = &cell->reply;
	if (streq(reason, "finished") && !reply->has_error)
		return NULL;
	AUTO_FREE char *program = xstrndup((char *)settings->program.data, settings->program.len);
	AUTO_FREE char *heading = xprintf("cannot start %s in the sandbox: ", program);
	struct buffer message = {0};
	buffer_add_escaped(&message, heading);
	if (streq(reason, "finished")) {
		AUTO_FREE char *error = xprintf("%s: %.1000s", buffer_text(&reply->error_name),
						buffer_text(&reply->error_value));
		buffer_add_escaped(&message, error);
	} else {
		AUTO_FREE char *cause = explain(cell, reason);
		buffer_add_text(&message, cause);
	}
	add_lines(&message, buffer_text(&cell->last_words));
	const Trapbox__Exit *exit = exit_of(cell);
	if (exit && *exit->hints)
		buffer_printf(&message, "\n%s", exit->hints);
	else if (exit && exit->exit_code == EXIT_NOT_FOUND)
		buffer_printf(
			&message,
			"\nmount the folder that %s is installed in with --ro and give its path, or use an "
			"--image that has it",
			cell->interpreter->language->title);
	return buffer_take(&message);
}
