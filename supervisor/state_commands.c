#include "supervisor/state_commands.h"

#include <stdio.h>
#include <time.h>

#include "base/message.h"
#include "supervisor/command_line.h"
#include "supervisor/snapshot_commands.h"
#include "supervisor/state_review.h"
#include "vfs/apply.h"

int command_diff(UNUSED int argc, char **argv)
{
	const char *all = NULL, *patch = NULL, *json = NULL;
	const struct verb_option options[] = {
		{"all", .help = "Also .git, what git ignores, and a root file system", .value = &all},
		{"patch", .help = "As a patch that git apply accepts for text files", .value = &patch},
		{"json", .help = "As JSON", .value = &json},
		{0},
	};
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "diff NAME [--all] [--patch | --json]",
		.about = "Lists what sandbox NAME has added (A), modified (M) and deleted (D), by path on "
			 "the host.",
		.own = options,
	};
	int err = command_line_parse_own(&line, argv, 1, 1);
	if (!err && patch && json)
		err = report_error("--patch and --json cannot be used together");
	if (err)
		return verb_exit_status(err);
	AUTO_REVIEW struct review review;
	err = review_open(&review, line.operands[0], STORE_INSPECT);
	if (!err)
		print_diff(&review.diff, json ? DIFF_AS_JSON : patch ? DIFF_AS_PATCH : DIFF_AS_LIST, all);
	return verb_exit_status(err);
}

static int apply(struct review *review, const struct apply_request *request)
{
	struct diff *diff = &review->diff;
	size_t count;
	int err = apply_select(diff, request) ?: review_write_selected(diff, &review->store, &count);
	if (err)
		return err;
	notice("applied %zu change%s", count, count == 1 ? "" : "s");
	if (!request->all)
		report_out_of_view(diff, "applies");
	/* The host has it all by now, so this is only tidying, which the next apply can do. */
	err = apply_settle(diff, &review->store);
	if (err)
		report_errno(err, "the sandbox keeps its own copies for now");
	return 0;
}

int command_apply(UNUSED int argc, char **argv)
{
	const char *all = NULL, *overwrite = NULL;
	AUTO_STRINGS struct strings allowed = {0};
	const struct verb_option options[] = {
		{"all", .help = "Also .git, what git ignores, and a root file system", .value = &all},
		{"overwrite", .help = "Even where the host's file has changed meanwhile",
		 .value = &overwrite},
		{"allow-risky", .value_name = "PATH",
		 .help = "Accept the risky changes at or below PATH; may be repeated", .values = &allowed},
		{0},
	};
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "apply NAME [PATH...] [--all] [--overwrite] [--allow-risky PATH]",
		.about = "Writes what `trapbox diff NAME` lists to the host, or the part of it at or below "
			 "each PATH.\n"
			 "Refuses, changing nothing, if the host's file has changed meanwhile or if the host "
			 "would\n"
			 "run a change unasked.",
		.own = options,
	};
	int err = command_line_parse_own(&line, argv, 1, SIZE_MAX);
	if (err)
		return verb_exit_status(err);
	AUTO_FREE char *cwd = getcwd(NULL, 0);
	struct apply_request request = {.all = all, .overwrite = overwrite};
	AUTO_REVIEW struct review review;
	err = review_open(&review, line.operands[0], STORE_KEPT)
	    ?: review_add_paths(&request.paths, &review.diff, line.operands + 1, cwd)
	    ?: review_add_paths(&request.allowed_risks, &review.diff, allowed.items, cwd)
	    ?: apply(&review, &request);
	strings_free(&request.paths);
	strings_free(&request.allowed_risks);
	return verb_exit_status(err);
}

struct disk_use {
	int fd;
	uint64_t bytes;
};

static int add_file_size(const struct dirent64 *entry, void *context)
{
	struct disk_use *use = context;
	struct stat st;
	if (fstatat(use->fd, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0)
		use->bytes += (uint64_t)st.st_blocks * 512;
	return 0;
}

static struct short_text size_of_files(int sandbox_fd)
{
	AUTO_CLOSE int fd = openat(sandbox_fd, "files", O_PATH | O_CLOEXEC);
	struct disk_use use = {.fd = fd};
	visit_folder(fd, add_file_size, &use);
	const char *unit = "KMGT";
	uint64_t amount = howmany(use.bytes, 1024);
	for (; amount >= 10000 && unit[1]; unit++)
		amount = howmany(amount, 1024);
	return short_printf("%lu%c", amount, *unit);
}

static struct short_text last_use(int sandbox_fd)
{
	struct short_text text = {"-"};
	struct stat st;
	struct tm local;
	if (fstatat(sandbox_fd, MANIFEST_NAME, &st, 0) == 0 && localtime_r(&st.st_mtime, &local))
		strftime(text.text, sizeof(text.text), "%FT%R", &local);
	return text;
}

static void print_sandbox(const struct state_directory *directory, const char *name, int name_width)
{
	AUTO_CLOSE int fd = openat(directory->sandboxes_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return;
	AUTO_MANIFEST struct manifest manifest;
	const char *state = manifest_read(fd, &manifest) ? "unreadable" : manifest.recent ? "recent" : "kept";
	if (sandbox_folder_is_in_use(fd))
		state = "running";
	AUTO_POLICY Trapbox__Policy *policy = trapbox__policy__unpack(
		NULL, manifest.policy.length, (const uint8_t *)buffer_text(&manifest.policy));
	AUTO_BUFFER struct buffer label = {0}, workspace = {0};
	buffer_add_escaped(&label, name);
	buffer_add_escaped(&workspace, policy && policy->workspace ? policy->workspace : "-");
	printf("%-*s  %-10s  %6s  %-16s  %s\n", name_width, label.data, state, size_of_files(fd).text,
	       last_use(fd).text, buffer_text(&workspace));
}

int command_ls(UNUSED int argc, char **argv)
{
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "ls",
		.about = "Lists the sandboxes kept with --keep, and the recent runs on a terminal.",
	};
	int err = command_line_parse_own(&line, argv, 0, 0);
	if (err)
		return verb_exit_status(err);
	AUTO_STATE_DIRECTORY struct state_directory directory;
	if (state_directory_open(&directory))
		return EXIT_TRAPBOX_ERROR;
	AUTO_STRINGS struct strings names = {0};
	err = list_folder(directory.sandboxes_fd, &names);
	if (err)
		return verb_exit_status(report_errno(err, "%s", directory.path));
	strings_sort(&names);
	int width = strlen("NAME");
	for (size_t i = 0; i < names.count; i++)
		width = MAX(width, (int)strlen(names.items[i]));
	if (names.count)
		printf("%-*s  %-10s  %6s  %-16s  %s\n", width, "NAME", "STATE", "SIZE", "LAST RUN",
		       "WORKSPACE");
	for (size_t i = 0; i < names.count; i++)
		print_sandbox(&directory, names.items[i], width);
	return 0;
}

static int remove_sandbox(const struct state_directory *directory, const char *name)
{
	int err = sandbox_name_check(name);
	if (err)
		return err;
	AUTO_CLOSE int fd = sandbox_folder_lock(directory, name);
	err = fd < 0 ? fd : sandbox_folder_remove(directory, name);
	return err ? sandbox_folder_report(err, name) : 0;
}

int command_rm(UNUSED int argc, char **argv)
{
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "rm NAME[:TAG]...",
		.about = "Removes sandboxes, with every change in them that has not been applied, and "
			 "their\nsnapshots. With a TAG, removes only that snapshot.",
	};
	int err = command_line_parse_own(&line, argv, 1, SIZE_MAX);
	if (err)
		return verb_exit_status(err);
	AUTO_STATE_DIRECTORY struct state_directory directory;
	if (state_directory_open(&directory))
		return EXIT_TRAPBOX_ERROR;
	for (char **name = line.operands; *name; name++)
		err = (strchr(*name, ':') ? snapshot_remove_named : remove_sandbox)(&directory, *name) ?: err;
	return verb_exit_status(err);
}
