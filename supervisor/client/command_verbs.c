/* The verbs about the commands of a running sandbox: `ps`, `kill` and `attach`. */
#include <stdio.h>

#include "base/files.h"
#include "base/message.h"
#include "supervisor/client/client.h"
#include "supervisor/client/verbs.h"
#include "supervisor/policy/command_line.h"

#define COLUMNS "%6s  %7s  %-10s  %5s  %s\n"

static void print_command(const Trapbox__CommandInfo *info)
{
	AUTO_STRINGS struct strings words = {0};
	AUTO_BUFFER struct buffer title = {0};
	strings_of_bytes(&words, info->arguments, info->n_arguments);
	for (size_t i = 0; i < words.count; i++) {
		buffer_add_text(&title, i ? " " : "");
		buffer_add_escaped(&title, words.items[i]);
	}
	printf(COLUMNS, decimal(info->command).text, decimal(info->pid).text,
	       !info->running     ? "ended"
	       : info->background ? "background"
				  : "running",
	       decimal(info->processes).text, buffer_text(&title));
}

int command_ps(int argc UNUSED, char **argv)
{
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "ps NAME",
		.about = "Lists the commands of a running sandbox: those that run, those that have left a "
			 "process,\n"
			 "and those that `trapbox attach` can still show.",
	};
	int err = command_line_parse_own(&line, argv, 1, 1);
	if (err)
		return verb_exit_status(err);
	AUTO_CLIENT struct client client;
	err = client_open(&client, line.operands[0])
		      ?: client_begin(&client, REQUEST(LIST_COMMANDS, list_commands, EMPTY));
	for (bool is_first = true; !err && !(err = client_receive(&client)) && !client.response->last;
	     is_first = false) {
		err = client_expect(&client, TRAPBOX__RESPONSE__BODY_COMMAND);
		if (!err && is_first)
			printf(COLUMNS, "NUMBER", "PID", "STATE", "PROCS", "COMMAND");
		if (!err)
			print_command(client.response->command);
	}
	return verb_exit_status(err);
}

static int read_number(const char *text, uint64_t *number)
{
	return !text || (parse_decimal(text, UINT64_MAX, number) && *number)
		       ? 0
		       : report_error("%s is not the number of a command; trapbox ps lists them", text);
}

int command_kill(int argc UNUSED, char **argv)
{
	const char *all = NULL;
	const struct verb_option options[] = {
		{"all", .help = "Also every command that is running", .value = &all},
		{0},
	};
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "kill NAME [NUMBER | --all]",
		.about = "Kills one command of a running sandbox, and all that it started. With no NUMBER, "
			 "kills\n"
			 "what commands that have ended have left. `trapbox stop` ends the sandbox itself.",
		.own = options,
	};
	Trapbox__Kill kill = TRAPBOX__KILL__INIT;
	int err = command_line_parse_own(&line, argv, 1, 2) ?: read_number(line.operands[1], &kill.command);
	if (!err && all && kill.command)
		err = report_error("usage: trapbox %s", line.usage);
	if (err)
		return verb_exit_status(err);
	kill.running = all != NULL;
	AUTO_CLIENT struct client client;
	err = client_open(&client, line.operands[0])
		      ?: client_call(&client, REQUEST(KILL, kill, &kill), TRAPBOX__RESPONSE__BODY_KILLED);
	if (!err && !kill.command) {
		const unsigned count = client.response->killed->processes;
		notice("killed %u %s; sandbox %s goes on until trapbox stop", count,
		       count == 1 ? "process" : "processes", client.name);
	}
	return verb_exit_status(err);
}

static int show_output(struct client *client)
{
	if (client->response->started->dropped_bytes)
		notice("the first %lu bytes of its output are no longer kept",
		       client->response->started->dropped_bytes);
	int err = 0;
	while (!err && !(err = client_receive(client)) && !client->response->last) {
		if (client->response->body_case != TRAPBOX__RESPONSE__BODY_OUTPUT)
			continue;
		const Trapbox__Output *output = client->response->output;
		err = write_all(output->stream ? STDERR_FILENO : STDOUT_FILENO, output->data.data,
				output->data.len);
		if (err)
			report_errno(err, "writing the command's output");
	}
	return err ?: client_expect(client, TRAPBOX__RESPONSE__BODY_EXIT);
}

int command_attach(int argc UNUSED, char **argv)
{
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "attach NAME NUMBER",
		.about = "Prints the latest output of a command from `trapbox exec --detach`, follows it to "
			 "its end,\n"
			 "and exits as it did. Ctrl-C leaves the command running.",
	};
	Trapbox__Attach attach = TRAPBOX__ATTACH__INIT;
	int err = command_line_parse_own(&line, argv, 2, 2) ?: read_number(line.operands[1], &attach.command);
	if (err)
		return verb_exit_status(err);
	AUTO_CLIENT struct client client;
	err = client_open(&client, line.operands[0]) ?: client_call(&client, REQUEST(ATTACH, attach, &attach), TRAPBOX__RESPONSE__BODY_STARTED) ?: show_output(&client);
	if (err)
		return verb_exit_status(err);
	client_print_lines(client.response->exit->message);
	client_print_lines(client.response->exit->hints);
	return client.response->exit->exit_code;
}
