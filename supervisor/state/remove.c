/* The verb `rm`. */
#include "base/message.h"
#include "supervisor/policy/command_line.h"
#include "supervisor/state/commands.h"
#include "supervisor/state/review.h"
#include "supervisor/state/snapshot_commands.h"
#include "vfs/store/open.h"

/* One that is damaged can still be removed. */
static struct home_work look_at_home(const struct state_directory *directory, const char *name)
{
	AUTO_STRINGS struct strings unsaid = {0};
	MESSAGES_TO(&unsaid);
	AUTO_FREE char *path = sandbox_folder_path(directory, name);
	CLEANUP(store_close) struct store store = {0};
	return store_open(&store, path, STORE_INSPECT) ? (struct home_work){0} : home_work_of(&store);
}

static int check_nothing_is_lost_unseen(const struct state_directory *directory, const char *name,
					int sandbox_fd)
{
	if (apply_is_half_done(sandbox_fd))
		return report_error("sandbox %s is half applied; finish with trapbox apply %s%s, or remove "
				    "it with --force",
				    name, name, apply_unfinished_options(sandbox_fd));
	AUTO_HOME_WORK struct home_work work = look_at_home(directory, name);
	AUTO_FREE char *text = home_work_text(&work);
	if (work.work_tree)
		return report_error(
			"%s, which apply leaves out; take what you need, and remove %s with --force", text,
			name);
	if (text)
		notice("%s, removed with %s", text, name);
	return 0;
}

static void clear_drafts(const struct state_directory *directory, const char *name, int sandbox_fd)
{
	AUTO_CHARTER struct charter charter = {0};
	if (apply_was_cut_short(sandbox_fd) && charter_read(&charter, directory, name, sandbox_fd) == 0)
		apply_clear_drafts(sandbox_fd, charter.exists ? &charter.granted : NULL);
}

static int remove_sandbox(const struct state_directory *directory, const char *name, bool is_forced)
{
	int err = sandbox_name_check(name);
	if (err)
		return err;
	AUTO_CLOSE int fd = sandbox_folder_lock(directory, name);
	if (fd < 0)
		return sandbox_folder_report(fd, name);
	err = is_forced ? 0 : check_nothing_is_lost_unseen(directory, name, fd);
	if (err)
		return err;
	clear_drafts(directory, name, fd);
	err = sandbox_folder_remove(directory, name);
	return err ? sandbox_folder_report(err, name) : 0;
}

int command_rm(UNUSED int argc, char **argv)
{
	const char *force = NULL;
	const struct verb_option options[] = {
		{"force", .help = "Even one that is half applied, or has a git work tree in $HOME",
		 .value = &force},
		{0},
	};
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "rm NAME[:TAG]... [--force]",
		.about = "Removes sandboxes, with every change in them that has not been applied, and "
			 "their\nsnapshots. With a TAG, removes only that snapshot.",
		.own = options,
	};
	int err = command_line_parse_own(&line, argv, 1, SIZE_MAX);
	if (err)
		return verb_exit_status(err);
	AUTO_STATE_DIRECTORY struct state_directory directory;
	if (state_directory_open(&directory))
		return EXIT_TRAPBOX_ERROR;
	for (char **name = line.operands; *name; name++)
		err = (strchr(*name, ':') ? snapshot_remove_named(*name)
					  : remove_sandbox(&directory, *name, force))
			      ?: err;
	return verb_exit_status(err);
}
