/* A diff as a list, a patch, JSON or one line. Names and contents are the guest's, so all is escaped. */
#include <jansson.h>
#include <stdio.h>

#include "base/message.h"
#include "supervisor/state/review.h"
#include "supervisor/state/stat_table.h"
#include "vfs/git/repository.h"
#include "vfs/git/source.h"

#define JSON_FORMAT_VERSION 1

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
		buffer_add_escaped(&line, change_shown_path(change));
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
		const struct diff_tree *tree = change->tree;
		AUTO_FREE char *above =
			S_ISDIR(tree->host.top.mode) ? NULL : path_parent(tree->spec->host_path);
		path_widen(&base, tree->project ?: above ?: layer_shown_path(tree->spec));
	}
	return base;
}

size_t patch_hash_size(const char *base)
{
	AUTO_GIT_REPOSITORY struct git_repository repository = {0};
	return git_repository_find(base, &repository)
		       ? git_source_hash_size(&git_host_source, repository.common)
		       : 20;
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
	switch ((change->after.version.mode ?: change->before.version.mode) & S_IFMT) {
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

static int print_stat(const struct diff *diff, bool all)
{
	AUTO_FREE struct stat_row *rows = NULL;
	size_t count = 0;
	AUTO_FREE char *base = patch_base(diff, all);
	FOR_EACH_CHANGE(change, diff) {
		if (!change_is_shown(change, all))
			continue;
		const char *below = path_below(change_shown_path(change), base);
		APPEND(rows, count) = (struct stat_row){.path = *below ? below : "."};
		int err = change_count_lines(change, &rows[count - 1].counts);
		if (err)
			return err;
	}
	stat_table_print(rows, count);
	return 0;
}

static int set_line_counts(json_t *object, const struct change *change)
{
	struct line_counts counts;
	int err = change_count_lines(change, &counts);
	json_object_set_new(object, "lines_added", json_integer((json_int_t)counts.added));
	json_object_set_new(object, "lines_removed", json_integer((json_int_t)counts.removed));
	json_object_set_new(object, "binary", json_boolean(counts.is_binary));
	return err;
}

void count_out_of_view(const struct diff *diff, bool all, size_t counts[GROUP_COUNT])
{
	FOR_EACH_CHANGE(change, diff)
		counts[change->group] += !all && change_is_shown(change, true);
}

static int print_json(const struct diff *diff, bool all, bool counts_lines)
{
	int err = 0;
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
		set_path(object, change_shown_path(change));
		err = err ?: counts_lines ? set_line_counts(object, change) : 0;
		fputs(separator, stdout);
		json_dumpf(object, stdout, JSON_ENSURE_ASCII);
		json_decref(object);
		separator = ",\n";
	}
	size_t counts[GROUP_COUNT] = {0};
	count_out_of_view(diff, all, counts);
	fputs("\n], \"not_listed\": {", stdout);
	for (int group = GROUP_GIT; group < GROUP_COUNT; group++)
		printf("%s\"%s\": %zu", group == GROUP_GIT ? "" : ", ", change_group_name(group),
		       counts[group]);
	puts("}}");
	return err;
}

static void add_count(struct buffer *out, size_t count, const char *what)
{
	if (count)
		buffer_printf(out, "%s%zu %s", out->length ? ", " : "", count, what);
}

void add_counts_out_of_view(struct buffer *out, const size_t listed[GROUP_COUNT])
{
	add_count(out, listed[GROUP_GIT], "in .git");
	add_count(out, listed[GROUP_IGNORED], "ignored by git");
	add_count(out, listed[GROUP_IMAGE], "in the root file system");
}

/* Says on stderr how much only --all covers. */
static void report_out_of_view(const size_t listed[GROUP_COUNT], const char *what_all_does)
{
	AUTO_BUFFER struct buffer counts = {0};
	add_counts_out_of_view(&counts, listed);
	if (counts.length)
		notice("other changes: %s; --all %s them too", counts.data, what_all_does);
}

void report_applied(const struct apply_result *result, bool all)
{
	notice("applied %zu change%s", result->count, result->count == 1 ? "" : "s");
	if (!all)
		report_out_of_view(result->listed, "applies");
}

int print_diff(const struct diff *diff, enum diff_format format, const struct diff_request *request)
{
	int err = 0;
	if (format == DIFF_AS_JSON)
		err = print_json(diff, request->all, request->counts_lines);
	else if (format == DIFF_AS_PATCH)
		err = print_patch(diff, request->all);
	else if (request->counts_lines)
		err = print_stat(diff, request->all);
	else
		print_list(diff, request->all);
	if (fflush(stdout) && !err)
		err = report_errno(errno, "stdout");
	size_t counts[GROUP_COUNT] = {0};
	count_out_of_view(diff, request->all, counts);
	if (!err)
		report_out_of_view(counts, "lists");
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
	add_counts_out_of_view(&counts, diff->listed);
	size_t total = 0;
	for (int group = 0; group < GROUP_COUNT; group++)
		total += diff->listed[group];
	return total ? xprintf("%zu change%s (%s)", total, total == 1 ? "" : "s", buffer_text(&counts))
		     : NULL;
}
