#include "base/message.h"
#include "supervisor/client/client.h"
#include "supervisor/client/verbs.h"
#include "supervisor/policy/command_line.h"
#include "supervisor/state/directory.h"

static int check_is_stopped(const char *name)
{
	AUTO_STATE_DIRECTORY struct state_directory directory;
	int err = state_directory_open(&directory);
	if (err)
		return err;
	AUTO_CLOSE int lock = sandbox_folder_lock(&directory, name);
	return lock < 0 ? sandbox_folder_report(lock, name) : 0;
}

static int stop(const char *name)
{
	AUTO_CLIENT struct client client;
	int err = client_try_open(&client, name);
	return err == -ENOTCONN ? check_is_stopped(name) : err ?: client_stop(&client);
}

int command_stop(int argc UNUSED, char **argv)
{
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "stop NAME...",
		.about = "Kills every process of a running sandbox, and returns when its changes are saved.\n"
			 "`trapbox start NAME` goes on from them, and `trapbox rm NAME` removes them.",
	};
	int err = command_line_parse_own(&line, argv, 1, SIZE_MAX);
	if (err)
		return verb_exit_status(err);
	for (char **name = line.operands; *name; name++)
		err = stop(*name) ?: err;
	return verb_exit_status(err);
}
