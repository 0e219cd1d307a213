/* The verbs `pause` and `resume`. */
#include "supervisor/client/client.h"
#include "supervisor/client/verbs.h"
#include "supervisor/policy/command_line.h"

static int ask(const char *name, Trapbox__Request *request)
{
	AUTO_CLIENT struct client client;
	return client_open(&client, name) ?: client_call(&client, request, TRAPBOX__RESPONSE__BODY_DONE);
}

static int ask_each(char **argv, const char *usage, const char *about, Trapbox__Request *request)
{
	AUTO_COMMAND_LINE struct command_line line = {.usage = usage, .about = about};
	int err = command_line_parse_own(&line, argv, 1, SIZE_MAX);
	if (err)
		return verb_exit_status(err);
	for (char **name = line.operands; *name; name++)
		err = ask(*name, request) ?: err;
	return verb_exit_status(err);
}

int command_pause(int argc UNUSED, char **argv)
{
	return ask_each(
		argv, "pause NAME...",
		"Freezes every process of a running sandbox until `trapbox resume NAME`. They keep their\n"
		"memory, and timeouts go on.",
		REQUEST(PAUSE, pause, EMPTY));
}

int command_resume(int argc UNUSED, char **argv)
{
	return ask_each(argv, "resume NAME...", "Lets the processes of a paused sandbox go on.",
			REQUEST(RESUME, resume, EMPTY));
}
