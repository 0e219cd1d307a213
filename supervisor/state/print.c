/* A diff as a list, a patch, JSON or one line. Names and contents are the guest's, so all is escaped. */
#include <jansson.h>
#include <stdio.h>

#include "base/message.h"
#include "supervisor/git/repository.h"
#include "supervisor/state/review.h"

#define JSON_FORMAT_VERSION 1

bool change_is_shown(const struct change *change, bool all)
{
	return change->listed && change_is_in_view(change, all);
}

/* After a tab, which no escaped name has in it, so that a name cannot pass for a mark. */
static void add_marks(struct buffer *out, const struct change *change)
{
	if (change->risk)
		buffer_printf(out, "\t[risky: %s]", change->risk);
	if (change->new_executable)
		buffer_add_text(out, "\t[new executable]");
	if (change->conflicts)
		buffer_add_text(out, "\t[changed on the host meanwhile]");
	if (change->left_out)
		buffer_printf(out, "\t[never applied: %s]", change->left_out);
}

static void print_list(const struct diff *diff, bool all)
{
	for (size_t i = 0; i < diff->count; i++) {
		const struct change *change = &diff->changes[i];
		if (!change_is_shown(change, all))
			continue;
		AUTO_BUFFER struct buffer line = {0};
		buffer_printf(&line, "%c ", change->kind);
		buffer_add_escaped(&line, change->path);
		add_marks(&line, change);
		puts(line.data);
	}
}

char *patch_base(const struct diff *diff, bool all)
{
	char *base = NULL;
	for (size_t i = 0; i < diff->count; i++) {
		const struct change *change = &diff->changes[i];
		if (!change_is_shown(change, all))
			continue;
		const char *top = change->tree->layer->host_path;
		base = base ?: vfs_is_dir(change->tree->host->root) ? xstrdup(top) : path_parent(top);
		while (!path_below(top, base)) {
			AUTO_FREE char *too_deep = base;
			base = path_parent(too_deep);
		}
	}
	return base;
}

size_t patch_hash_size(const char *base)
{
	AUTO_GIT_REPOSITORY struct git_repository repository = {0};
	return git_repository_find(base, &repository) ? git_hash_size(repository.common) : 20;
}

/* Leaves the layout of a patch as it is, and escapes whatever else could drive the terminal. */
static int print_for_terminal(UNUSED struct patch_sink *sink, const void *bytes, size_t size)
{
	AUTO_FREE char *lines = xstrndup(bytes, size);
	for (const char *text = lines; *text;) {
		size_t length = strcspn(text, "\n\t\\");
		AUTO_FREE char *piece = xstrndup(text, length);
		AUTO_BUFFER struct buffer escaped = {0};
		buffer_add_escaped(&escaped, piece);
		text += length;
		if (*text)
			buffer_add(&escaped, text++, 1);
		fputs(buffer_text(&escaped), stdout);
	}
	return 0;
}

static int print_exactly(UNUSED struct patch_sink *sink, const void *bytes, size_t size)
{
	return fwrite(bytes, 1, size, stdout) == size ? 0 : or_errno(-1);
}

static int print_patch(const struct diff *diff, bool all)
{
	AUTO_FREE char *base = patch_base(diff, all);
	struct patch_sink sink = {isatty(STDOUT_FILENO) ? print_for_terminal : print_exactly};
	size_t hash_size = base ? patch_hash_size(base) : 0;
	if (base && diff->trees->next)
		notice("the paths in this patch count from %s", base);
	for (size_t i = 0; base && i < diff->count; i++) {
		const struct change *change = &diff->changes[i];
		if (!change_is_shown(change, all))
			continue;
		int err = patch_add(&sink, change, base, hash_size);
		if (err)
			return err;
	}
	return 0;
}

const char *change_group_name(enum change_group group)
{
	static const char *const names[GROUP_COUNT] = {"project", "git", "ignored", "rootfs"};
	return names[group];
}

const char *change_type_name(const struct change *change)
{
	switch (vfs_type(change->guest ?: change->host)) {
	case S_IFREG:
		return "file";
	case S_IFDIR:
		return "folder";
	case S_IFLNK:
		return "symlink";
	case S_IFIFO:
		return "fifo";
	case S_IFSOCK:
		return "socket";
	default:
		return "device";
	}
}

static void set_path(json_t *object, const char *path)
{
	if (json_object_set_new(object, "path", json_string(path)) == 0)
		return;
	/* JSON has no way to spell bytes that are not UTF-8. */
	AUTO_BUFFER struct buffer escaped = {0}, hex = {0};
	buffer_add_escaped(&escaped, path);
	for (const unsigned char *byte = (const unsigned char *)path; *byte; byte++)
		buffer_printf(&hex, "%02x", *byte);
	json_object_set_new(object, "path", json_string(escaped.data));
	json_object_set_new(object, "path_hex", json_string(hex.data));
}

static void print_json(const struct diff *diff, bool all)
{
	printf("{\"version\": %d, \"changes\": [", JSON_FORMAT_VERSION);
	const char *separator = "\n";
	for (size_t i = 0; i < diff->count; i++) {
		const struct change *change = &diff->changes[i];
		if (!change_is_shown(change, all))
			continue;
		json_t *object =
			json_pack("{ss# sn ss ss ss? sb sb ss?}", "status", &(char){change->kind}, 1, "path",
				  "type", change_type_name(change), "group", change_group_name(change->group),
				  "risk", change->risk, "new_executable", change->new_executable, "conflict",
				  change->conflicts, "never_applied", change->left_out);
		if (!object)
			out_of_memory();
		set_path(object, change->path);
		fputs(separator, stdout);
		json_dumpf(object, stdout, JSON_ENSURE_ASCII);
		json_decref(object);
		separator = ",\n";
	}
	fputs("\n], \"not_listed\": {", stdout);
	for (int group = GROUP_GIT; group < GROUP_COUNT; group++)
		printf("%s\"%s\": %zu", group == GROUP_GIT ? "" : ", ", change_group_name(group),
		       all ? 0 : diff->listed[group]);
	puts("}}");
}

static void add_count(struct buffer *out, size_t count, const char *what)
{
	if (count)
		buffer_printf(out, "%s%zu %s", out->length ? ", " : "", count, what);
}

static void add_counts_out_of_view(struct buffer *out, const struct diff *diff)
{
	add_count(out, diff->listed[GROUP_GIT], "in .git");
	add_count(out, diff->listed[GROUP_IGNORED], "ignored by git");
	add_count(out, diff->listed[GROUP_IMAGE], "in the root file system");
}

/* Says on stderr how much only --all covers. */
static void report_out_of_view(const struct diff *diff, const char *what_all_does)
{
	AUTO_BUFFER struct buffer counts = {0};
	add_counts_out_of_view(&counts, diff);
	if (counts.length)
		notice("other changes: %s; --all %s them too", counts.data, what_all_does);
}

void report_applied(const struct diff *diff, size_t count, bool all)
{
	notice("applied %zu change%s", count, count == 1 ? "" : "s");
	if (!all)
		report_out_of_view(diff, "applies");
}

int print_diff(const struct diff *diff, enum diff_format format, bool all)
{
	int err = 0;
	if (format == DIFF_AS_JSON)
		print_json(diff, all);
	else if (format == DIFF_AS_PATCH)
		err = print_patch(diff, all);
	else
		print_list(diff, all);
	fflush(stdout);
	if (!err && !all)
		report_out_of_view(diff, "lists");
	return err;
}

static size_t count_kind(const struct diff *diff, enum change_kind kind)
{
	size_t count = 0;
	for (size_t i = 0; i < diff->count; i++)
		count += change_is_shown(&diff->changes[i], false) && diff->changes[i].kind == kind;
	return count;
}

char *summarize_changes(const struct diff *diff)
{
	AUTO_BUFFER struct buffer counts = {0};
	add_count(&counts, count_kind(diff, CHANGE_ADDED), "added");
	add_count(&counts, count_kind(diff, CHANGE_MODIFIED), "modified");
	add_count(&counts, count_kind(diff, CHANGE_DELETED), "deleted");
	add_counts_out_of_view(&counts, diff);
	size_t total = 0;
	for (int group = 0; group < GROUP_COUNT; group++)
		total += diff->listed[group];
	return xprintf("%zu change%s (%s)", total, total == 1 ? "" : "s", buffer_text(&counts));
}
