/* The verb `ls`. */
#include <stdio.h>
#include <time.h>

#include "base/message.h"
#include "supervisor/client/client.h"
#include "supervisor/policy/command_line.h"
#include "supervisor/policy/options.h"
#include "supervisor/state/commands.h"
#include "supervisor/state/directory.h"
#include "supervisor/state/labels.h"
#include "supervisor/state/manifest.h"

#define USAGE_COLUMNS "%5s  %6s  %7s"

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

static uint64_t size_of_files(int sandbox_fd)
{
	AUTO_CLOSE int fd = openat(sandbox_fd, "files", O_PATH | O_CLOEXEC);
	struct disk_use use = {.fd = fd};
	visit_folder(fd, add_file_size, &use);
	return use.bytes;
}

static struct short_text size_text(uint64_t bytes)
{
	const char *unit = "KMGT";
	uint64_t amount = howmany(bytes, 1024);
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

static struct short_text usage_text(const Trapbox__Status *status)
{
	if (!status)
		return short_printf(USAGE_COLUMNS, "-", "-", "-");
	return short_printf(USAGE_COLUMNS, decimal(status->processes).text,
			    size_text(status->memory_bytes).text,
			    short_printf("%.1fs", (double)status->cpu_ms / 1000).text);
}

static void print_sandbox(const struct state_directory *directory, const char *name, int name_width)
{
	AUTO_CLOSE int fd = openat(directory->sandboxes_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return;
	AUTO_MANIFEST struct manifest manifest;
	const char *state = manifest_read(fd, &manifest) ? "unreadable" : manifest.recent ? "recent" : "kept";
	AUTO_CLIENT struct client client;
	const Trapbox__Status *status = client_peek_status(&client, name);
	if (sandbox_folder_is_in_use(fd))
		state = status && status->paused ? "paused" : "running";
	AUTO_POLICY Trapbox__Policy *policy = trapbox__policy__unpack(
		NULL, manifest.policy.length, (const uint8_t *)buffer_text(&manifest.policy));
	AUTO_BUFFER struct buffer label = {0}, workspace = {0};
	buffer_add_escaped(&label, name);
	buffer_add_escaped(&workspace, policy && policy->workspace ? policy->workspace : "-");
	printf("%-*s  %-10s  %6s  %s  %-16s  %s\n", name_width, label.data, state,
	       size_text(size_of_files(fd)).text, usage_text(status).text, last_use(fd).text,
	       buffer_text(&workspace));
}

static bool is_listed(const struct state_directory *directory, const char *name,
		      const struct strings *metadata)
{
	AUTO_CLOSE int fd = openat(directory->sandboxes_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (!sandbox_folder_is_in_use(fd) && sandbox_remove_if_spent(directory, name))
		return false;
	AUTO_POLICY Trapbox__Policy *policy = metadata->count ? sandbox_stored_policy(directory, name) : NULL;
	return policy_has_metadata(policy, metadata);
}

int command_ls(UNUSED int argc, char **argv)
{
	AUTO_STRINGS struct strings metadata = {0};
	const struct verb_option options[] = {
		{"metadata", .value_name = "NAME=VALUE", .help = "Only those that have it; may be repeated",
		 .values = &metadata},
		{0},
	};
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "ls [--metadata NAME=VALUE]",
		.about = "Lists the sandboxes from start and --keep, and the recent runs on a terminal. For "
			 "one\n"
			 "that was started, it also gives the processes, memory and CPU time that it uses.",
		.own = options,
	};
	int err = command_line_parse_own(&line, argv, 0, 0);
	for (size_t i = 0; !err && i < metadata.count; i++)
		if (check_metadata(metadata.items[i]))
			err = report_error("--metadata %s: %s", metadata.items[i],
					   check_metadata(metadata.items[i]));
	if (err)
		return verb_exit_status(err);
	AUTO_STATE_DIRECTORY struct state_directory directory;
	if (state_directory_open(&directory))
		return EXIT_TRAPBOX_ERROR;
	AUTO_STRINGS struct strings all = {0}, names = {0};
	err = list_folder(directory.sandboxes_fd, &all);
	if (err)
		return verb_exit_status(report_errno(err, "%s", directory.path));
	for (size_t i = 0; i < all.count; i++)
		if (is_listed(&directory, all.items[i], &metadata))
			strings_add(&names, all.items[i]);
	strings_sort(&names);
	int width = strlen("NAME");
	for (size_t i = 0; i < names.count; i++)
		width = MAX(width, (int)strlen(names.items[i]));
	if (names.count)
		printf("%-*s  %-10s  %6s  %s  %-16s  %s\n", width, "NAME", "STATE", "SIZE",
		       short_printf(USAGE_COLUMNS, "PROCS", "MEMORY", "CPU").text, "LAST RUN", "WORKSPACE");
	for (size_t i = 0; i < names.count; i++)
		print_sandbox(&directory, names.items[i], width);
	return 0;
}
