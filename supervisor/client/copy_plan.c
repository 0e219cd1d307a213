/* The guest chose these names, modes and links, so they are held to the rules of apply. */
#include "base/message.h"
#include "supervisor/client/copy.h"
#include "vfs/review/risk.h"

#define MAX_PLAN_BYTES (256 << 20)
#define MAX_RISKS_NAMED 20

static struct planned_file *find(const struct copy_plan *plan, const char *path)
{
	struct planned_file *file;
	HASH_FIND_STR(plan->files, path, file);
	return file;
}

static int add(struct copy_plan *plan, struct planned_file *folder, const char *path,
	       const Trapbox__FileInfo *info)
{
	plan->bytes += sizeof(struct planned_file) + strlen(path) + info->link_target.len;
	if (plan->bytes > MAX_PLAN_BYTES)
		return report_error("%s: too many files for one copy", plan->guest_top);
	if (S_ISREG(info->mode))
		plan->content_bytes += MIN(info->size, UINT64_MAX - plan->content_bytes);
	struct planned_file *file = NEW(struct planned_file);
	*file = (struct planned_file){.path = xstrdup(path),
				      .mode = info->mode,
				      .link_target = text_of_bytes(info->link_target) ?: xstrdup(""),
				      .folder = folder};
	HASH_ADD_KEYPTR(hh, plan->files, file->path, strlen(file->path), file);
	return 0;
}

static int add_entry(struct copy_plan *plan, struct planned_file *folder, const Trapbox__FileInfo *info)
{
	AUTO_FREE char *name = text_of_bytes(info->name);
	if (!name || !*name || strchr(name, '/') || is_dot_or_dot_dot(name))
		return report_error("%s: the sandbox lists a name that is not one", folder->path);
	AUTO_FREE char *path = path_join(folder->path, name);
	if (S_ISREG(info->mode) || S_ISDIR(info->mode) || S_ISLNK(info->mode))
		return add(plan, folder, path, info);
	notice("left out %s: not a file, a folder or a link", path);
	return 0;
}

char *copy_plan_guest_path(const struct copy_plan *plan, const struct planned_file *file)
{
	return file->folder ? path_join(plan->guest_top, path_below(file->path, plan->files->path))
			    : xstrdup(plan->guest_top);
}

static int add_contents(struct copy_plan *plan, struct client *client, struct planned_file *folder)
{
	AUTO_FREE char *guest_path = copy_plan_guest_path(plan, folder);
	int err = client_call(client,
			      REQUEST(LIST, list,
				      MESSAGE(Path, path, .path = bytes_of_text(guest_path),
					      .no_follow = folder->folder != NULL)),
			      TRAPBOX__RESPONSE__BODY_LISTING);
	while (!err) {
		const Trapbox__Listing *listing = client->response->listing;
		for (size_t i = 0; !err && i < listing->n_entries; i++)
			err = add_entry(plan, folder, listing->entries[i]);
		if (client->response->last)
			break;
		err = err ?: client_receive(client) ?: client_expect(client, TRAPBOX__RESPONSE__BODY_LISTING);
	}
	return err;
}

int copy_plan_make(struct copy_plan *plan, struct client *client, const char *guest_path,
		   const char *host_path)
{
	plan->guest_top = guest_path;
	int err = client_call(client,
			      REQUEST(STAT, stat, MESSAGE(Path, path, .path = bytes_of_text(guest_path))),
			      TRAPBOX__RESPONSE__BODY_FILE)
			  ?: add(plan, NULL, host_path, client->response->file);
	for (struct planned_file *file = plan->files; file && !err; file = file->hh.next)
		err = S_ISDIR(file->mode) ? add_contents(plan, client, file) : 0;
	return err;
}

static bool will_have(const struct copy_plan *plan, const struct planned_file *folder, const char *name)
{
	AUTO_FREE char *path = path_join(folder->path, name);
	return find(plan, path) || faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool will_be_git_folder(const struct copy_plan *plan, const struct planned_file *folder)
{
	return strcasecmp(path_last_name(folder->path), ".git") == 0 ||
	       (will_have(plan, folder, "HEAD") &&
		(will_have(plan, folder, "objects") || will_have(plan, folder, "config") ||
		 will_have(plan, folder, "commondir")));
}

/* Only a link to something that comes with it is known to lead nowhere else. */
static const char *risk_of_link(const struct copy_plan *plan, const struct planned_file *link)
{
	AUTO_FREE char *joined = xprintf("%s/../%s", link->path, link->link_target);
	AUTO_FREE char *resolved = path_normalize(joined);
	bool stays =
		*link->link_target != '/' && !climbs_after_a_name(link->link_target) && find(plan, resolved);
	return stays ? NULL : "a link to something that is not part of the copy";
}

struct judge {
	const struct copy_plan *plan;
	const struct strings *allowed;
	struct strings run_by_host;
	size_t judged_from; /* in a path */
	/* The git folders at and above the folder of the last file. */
	const struct planned_file *folder;
	struct git_level *levels;
	size_t level_count;
};

static const struct git_level *git_levels_above(struct judge *judge, const struct planned_file *file)
{
	if (judge->folder != file->folder) {
		judge->folder = file->folder;
		free(TAKE(judge->levels));
		judge->level_count = 0;
		for (const struct planned_file *folder = file->folder; folder; folder = folder->folder)
			if (will_be_git_folder(judge->plan, folder))
				APPEND(judge->levels, judge->level_count) =
					(struct git_level){strlen(folder->path), NULL};
		for (size_t i = 1; i < judge->level_count; i++)
			judge->levels[i - 1].outer = &judge->levels[i];
	}
	return judge->levels;
}

static const char *risk_of_file(struct judge *judge, const struct planned_file *file)
{
	if (S_ISDIR(file->mode) || !file->folder || path_is_below_any(file->path, judge->allowed))
		return NULL;
	struct stat st;
	const struct arrival arrival = {.path = file->path,
					.judged = file->path + judge->judged_from,
					.is_link = S_ISLNK(file->mode),
					.is_new = lstat(file->path, &st) || S_ISDIR(st.st_mode),
					.git = git_levels_above(judge, file),
					.run_by_host = &judge->run_by_host};
	return risk_of_arrival(&arrival) ?: arrival.is_link ? risk_of_link(judge->plan, file) : NULL;
}

int copy_plan_judge(const struct copy_plan *plan, const struct strings *allowed_risks)
{
	const char *top = plan->files->path;
	/* The user has named the top, and knows what that is. */
	struct judge judge = {.plan = plan,
			      .allowed = allowed_risks,
			      .judged_from = risk_of_names(top, false) ? strlen(top) : 0};
	list_paths_run_by_host(top, &judge.run_by_host);
	size_t count = 0;
	for (const struct planned_file *file = plan->files; file; file = file->hh.next) {
		const char *risk = risk_of_file(&judge, file);
		if (risk && count++ < MAX_RISKS_NAMED)
			notice("risky: %s (%s)", file->path, risk);
	}
	free(judge.levels);
	strings_free(&judge.run_by_host);
	if (count)
		return report_error("nothing was copied, for %zu risky file%s; --allow-risky PATH accepts "
				    "those at or below PATH",
				    count, count == 1 ? "" : "s");
	return 0;
}

static void planned_file_free(struct planned_file *file)
{
	free(file->path);
	free(file->link_target);
	free(file);
}

void copy_plan_free(struct copy_plan *plan)
{
	HASH_FREE_ALL(plan->files, planned_file_free);
}
