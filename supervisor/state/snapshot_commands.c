#include "supervisor/state/snapshot_commands.h"

#include <stdio.h>
#include <time.h>

#include "base/message.h"
#include "supervisor/control/client.h"
#include "supervisor/policy/command_line.h"
#include "supervisor/state/manifest.h"
#include "supervisor/state/snapshots.h"

/* What a verb does to a stopped sandbox, and what it asks of a running one. */
struct snapshot_verb {
	int (*act)(const struct snapshot_owner *owner, const char *tag);
	Trapbox__Request__BodyCase request;
	Trapbox__Response__BodyCase response;
};

static const struct snapshot_verb taking = {owner_take_snapshot, TRAPBOX__REQUEST__BODY_SNAPSHOT,
					    TRAPBOX__RESPONSE__BODY_SNAPSHOT};
static const struct snapshot_verb restoring = {owner_restore, TRAPBOX__REQUEST__BODY_RESTORE,
					       TRAPBOX__RESPONSE__BODY_DONE};
static const struct snapshot_verb removing = {owner_remove_snapshot, TRAPBOX__REQUEST__BODY_REMOVE_SNAPSHOT,
					      TRAPBOX__RESPONSE__BODY_DONE};

static int act_on_stopped(const struct snapshot_verb *verb, const struct state_directory *directory,
			  const char *name, const char *tag)
{
	AUTO_CLOSE int lock = sandbox_folder_lock(directory, name);
	if (lock < 0)
		return sandbox_folder_report(lock, name);
	AUTO_MANIFEST struct manifest manifest;
	int err = manifest_read(lock, &manifest);
	if (err)
		return manifest_report(err, name);
	CLEANUP(store_close) struct store store = {0};
	AUTO_FREE char *path = sandbox_folder_path(directory, name);
	return store_open(&store, NULL, path, STORE_UNREAD)
		       ?: verb->act(&(struct snapshot_owner){name, &store, NULL}, tag);
}

static int act(const struct snapshot_verb *verb, const struct state_directory *directory, const char *name,
	       const char *tag)
{
	int err = sandbox_name_check(name) ?: snapshot_tag_check(tag);
	if (err)
		return err;
	AUTO_CLIENT struct client client;
	err = client_try_open(&client, name);
	if (err)
		return err == -ENOTCONN ? act_on_stopped(verb, directory, name, tag) : err;
	/* The three requests have the same message, in one union. */
	Trapbox__Request *request = REQUEST(SNAPSHOT, snapshot, MESSAGE(Tag, tag, .tag = (char *)tag));
	request->body_case = verb->request;
	return client_call(&client, request, verb->response);
}

static int run_verb(const struct snapshot_verb *verb, struct command_line *line, char **argv)
{
	int err = command_line_parse_own(line, argv, 2, 2);
	if (err)
		return verb_exit_status(err);
	AUTO_STATE_DIRECTORY struct state_directory directory;
	err = state_directory_open(&directory) ?: act(verb, &directory, line->operands[0], line->operands[1]);
	return verb_exit_status(err);
}

int command_snapshot(UNUSED int argc, char **argv)
{
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "snapshot NAME TAG",
		.about = "Saves the files of sandbox NAME, running or stopped, as TAG. Processes are not "
			 "saved,\n"
			 "and nor are --rw mounts. `trapbox rm NAME:TAG` removes it.",
	};
	return run_verb(&taking, &line, argv);
}

int command_restore(UNUSED int argc, char **argv)
{
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "restore NAME TAG",
		.about = "Puts the files of sandbox NAME back as they were at snapshot TAG. Changes that no\n"
			 "snapshot has are lost. Processes go on running, and --rw mounts stay as they are.",
	};
	return run_verb(&restoring, &line, argv);
}

int snapshot_remove_named(const struct state_directory *directory, const char *name_and_tag)
{
	const char *colon = strchr(name_and_tag, ':');
	AUTO_FREE char *name = xstrndup(name_and_tag, colon - name_and_tag);
	return act(&removing, directory, name, colon + 1);
}

static void print_snapshots(const struct snapshots *snapshots)
{
	int width = strlen("TAG");
	for (size_t i = 0; i < snapshots->count; i++)
		width = MAX(width, (int)strlen(snapshots->items[i].tag));
	if (snapshots->count)
		printf("%-*s  %s\n", width, "TAG", "TAKEN");
	for (size_t i = 0; i < snapshots->count; i++) {
		struct short_text taken = {"-"};
		struct tm local;
		if (localtime_r(&snapshots->items[i].taken.tv_sec, &local))
			strftime(taken.text, sizeof(taken.text), "%FT%T", &local);
		AUTO_BUFFER struct buffer tag = {0};
		buffer_add_escaped(&tag, snapshots->items[i].tag);
		printf("%-*s  %s\n", width, tag.data, taken.text);
	}
}

int command_snapshots(UNUSED int argc, char **argv)
{
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "snapshots NAME",
		.about = "Lists the snapshots of sandbox NAME, oldest first.",
	};
	int err = command_line_parse_own(&line, argv, 1, 1);
	if (err)
		return verb_exit_status(err);
	const char *name = line.operands[0];
	AUTO_STATE_DIRECTORY struct state_directory directory;
	if (state_directory_open(&directory) || sandbox_name_check(name))
		return EXIT_TRAPBOX_ERROR;
	AUTO_CLOSE int fd = or_errno(openat(directory.sandboxes_fd, name, O_PATH | O_CLOEXEC));
	AUTO_SNAPSHOTS struct snapshots snapshots = {0};
	err = fd < 0 ? fd : snapshots_list((struct store_folder){.fd = fd}, &snapshots);
	if (err)
		sandbox_folder_report(err, name);
	else
		print_snapshots(&snapshots);
	return verb_exit_status(err);
}
