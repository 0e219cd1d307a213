#include "supervisor/state/snapshot_commands.h"

#include <stdio.h>
#include <time.h>

#include "base/message.h"
#include "supervisor/client/client.h"
#include "supervisor/policy/command_line.h"
#include "supervisor/state/review.h"
#include "supervisor/state/snapshots.h"
#include "vfs/fs/overlay/overlay.h"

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

static int act_on_stopped(const struct snapshot_verb *verb, const char *name, const char *tag)
{
	AUTO_REVIEW struct review review;
	int err = review_open(&review, name, (struct review_options){.mode = STORE_KEPT});
	/* A snapshot gets copies of what moved folders show of the host. */
	err = err ?: verb == &taking ? overlays_open(&review.vfs, &review.store) : 0;
	return err ?: verb->act(&(struct snapshot_owner){name, &review.store, &review.vfs, NULL}, tag);
}

static int act(const struct snapshot_verb *verb, const char *name, const char *tag)
{
	int err = sandbox_name_check(name) ?: snapshot_tag_check(tag);
	if (err)
		return err;
	AUTO_CLIENT struct client client;
	err = client_try_open(&client, name);
	if (err)
		return err == -ENOTCONN ? act_on_stopped(verb, name, tag) : err;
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
	return verb_exit_status(act(verb, line->operands[0], line->operands[1]));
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

int snapshot_remove_named(const char *name_and_tag)
{
	const char *colon = strchr(name_and_tag, ':');
	AUTO_FREE char *name = xstrndup(name_and_tag, colon - name_and_tag);
	return act(&removing, name, colon + 1);
}

static void print_snapshots(const struct snapshots *snapshots)
{
	int width = 0;
	for (size_t i = 0; i < snapshots->count; i++)
		if (*snapshots->items[i].tag != '.')
			width = MAX(MAX(width, (int)strlen("TAG")), (int)strlen(snapshots->items[i].tag));
	if (width)
		printf("%-*s  %s\n", width, "TAG", "TAKEN");
	for (size_t i = 0; i < snapshots->count; i++) {
		if (*snapshots->items[i].tag == '.')
			continue;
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
	err = fd < 0 ? fd : snapshots_list(host_store_folder(fd), &snapshots);
	if (err)
		sandbox_folder_report(err, name);
	else
		print_snapshots(&snapshots);
	return verb_exit_status(err);
}
