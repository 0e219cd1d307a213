#include "vfs/hiding/secrets.h"

#include "base/broker.h"
#include "vfs/git/objects.h"
#include "vfs/hiding/secret_names.h"
#include "vfs/hiding/substitute.h"
#include "vfs/store/reads.h"

#define MAX_JUDGED_FILES 65536

/* Only where the guest can write the index: it gets one guess at a file's hash, and keeps what it has seen.
 */
struct judged_file {
	struct file_id id;
	struct version version;
	bool is_unchanged;
	char *own_name;
	UT_hash_handle hh;
};

struct secrets *secrets_new(void)
{
	struct secrets *secrets = NEW(struct secrets);
	secrets->source = git_host_source;
	secrets->substitutes = substitutes_new();
	return secrets;
}

static void judged_free(struct judged_file *judged)
{
	free(judged->own_name);
	free(judged);
}

void secrets_free(struct secrets *secrets)
{
	if (!secrets)
		return;
	git_lookups_free(&secrets->lookups);
	HASH_FREE_ALL(secrets->judged, judged_free);
	substitutes_free(secrets->substitutes);
	free(secrets);
}

static struct judged_file *find_judged(const struct host_tree *tree, struct file_id id)
{
	struct judged_file *judged;
	HASH_FIND(hh, tree->hidden->secrets->judged, &id, sizeof(id), judged);
	return judged;
}

/* NULL if there is no room. */
static struct judged_file *add_judged(const struct host_tree *tree, struct file_id id)
{
	struct secrets *secrets = tree->hidden->secrets;
	struct judged_file *judged = find_judged(tree, id);
	if (judged || HASH_COUNT(secrets->judged) >= MAX_JUDGED_FILES)
		return judged;
	judged = NEW(struct judged_file);
	judged->id = id;
	HASH_ADD(hh, secrets->judged, id, sizeof(id), judged);
	return judged;
}

void secret_give(const struct host_tree *tree, struct file_id id, const char *name)
{
	struct judged_file *judged = add_judged(tree, id);
	if (!judged)
		return;
	free(judged->own_name);
	judged->own_name = xstrdup(name);
}

void secret_take_back(const struct host_tree *tree, struct file_id id)
{
	struct judged_file *judged = find_judged(tree, id);
	if (!judged)
		return;
	HASH_DEL(tree->hidden->secrets->judged, judged);
	judged_free(judged);
}

static bool is_own(const struct host_tree *tree, const char *path, const struct stat *st)
{
	const struct judged_file *judged = find_judged(tree, file_id_of(st));
	return judged && streq(judged->own_name ?: "", path_last_name(path));
}

static bool is_in_secret_folder(const struct host_tree *tree, const char *path)
{
	AUTO_FREE char *folder = path_parent(path);
	return hide_matches_below(tree->hidden, tree->path, folder, true, true);
}

enum hide_verdict secrets_judge_name(const struct host_tree *tree, const char *path, bool is_folder)
{
	const struct hide_rules *rules = tree->hidden;
	const bool with_defaults = tree->options.hides_secrets;
	const enum hide_verdict verdict = hide_judge(rules, path, is_folder, with_defaults);
	if ((verdict == HIDE_NOTHING || verdict == HIDE_SECRET) && with_defaults && rules->secrets &&
	    rules->secrets->shows_a_folder && is_in_secret_folder(tree, path))
		return HIDE_LOGIN;
	return verdict;
}

/* The system's folders and the toolchains are nobody's project. */
static bool look_up(const struct host_tree *tree, const char *path, bool is_folder, struct git_found *found)
{
	struct secrets *secrets = tree->hidden->secrets;
	return hide_anchor_over(tree->hidden, tree->path) &&
	       git_look_up(&secrets->lookups, &secrets->source, path, is_folder, found);
}

static bool has_hash(const struct buffer *contents, const struct git_found *found)
{
	const struct git_id id = git_hash_of_blob(found->in->index.hash_size, contents);
	return memcmp(id.bytes, found->entry->id, sizeof(id.bytes)) == 0;
}

/* A checkout may have put a carriage return before each line feed. */
static bool is_unchanged(const struct buffer *contents, const struct git_found *found)
{
	if (has_hash(contents, found))
		return true;
	AUTO_BUFFER struct buffer plain = {0};
	for (size_t i = 0; i < contents->length; i++)
		buffer_add(&plain, contents->data + i, !starts_with(contents->data + i, "\r\n"));
	return plain.length < contents->length && has_hash(&plain, found);
}

/* It has read this very version, or an apply has made it from the guest's own. */
static bool guest_has_had(const struct host_tree *tree, const char *path, const struct stat *st)
{
	const struct version version = version_of(st);
	if (!tree->store)
		return false;
	const char *relative = path + (streq(tree->path, "/") ? 0 : strlen(tree->path));
	FOR_EACH_LAYER(layer, tree->store) {
		const struct base *base =
			streq(layer->spec.host_path, tree->path) ? base_find(layer, relative) : NULL;
		if (base && version_matches(&base->version, &version))
			return true;
	}
	return reads_have(tree->store, tree->path, relative, &version);
}

/* Takes the attributes again, so that they are no older than the contents. */
static bool read_contents(int fd, struct secret *secret)
{
	struct stat before, after;
	if (fstat(fd, &before) || before.st_size > (off_t)GIT_OBJECT_MAX_BYTES ||
	    read_to_end(fd, &secret->contents, GIT_OBJECT_MAX_BYTES) || fstat(fd, &after))
		return false;
	return after.st_size == secret->st.st_size && after.st_mtim.tv_sec == before.st_mtim.tv_sec &&
	       after.st_mtim.tv_nsec == before.st_mtim.tv_nsec;
}

static bool may_be_copied(const struct host_tree *tree, const char *path, int fd,
			  const struct git_found *found, struct secret *secret)
{
	const struct version version = version_of(&secret->st);
	struct judged_file *judged = find_judged(tree, file_id_of(&secret->st));
	if (judged && version_matches(&judged->version, &version))
		return judged->is_unchanged && read_contents(fd, secret);
	if (guest_has_had(tree, path, &secret->st))
		return read_contents(fd, secret);
	if (!found)
		return false;
	const bool is_same = read_contents(fd, secret) && is_unchanged(&secret->contents, found);
	if (!tree->options.uncached)
		return is_same;
	struct broker_job job = broker_job_at(BROKER_JUDGE, fd, NULL);
	if (is_same && broker_is_in_use())
		broker_ask(&job);
	judged = add_judged(tree, file_id_of(&secret->st));
	if (judged) {
		judged->version = version;
		judged->is_unchanged = is_same;
	}
	return judged && is_same;
}

static enum secret_verdict judge(const struct host_tree *tree, const char *path, struct secret *secret)
{
	const struct git_source *source = &tree->hidden->secrets->source;
	AUTO_FREE char *real = NULL;
	AUTO_CLOSE int fd = source->open(source->context, path, &secret->st, &real);
	struct git_found found;
	const bool is_tracked = look_up(tree, path, false, &found);
	if (!real || !streq(real, path))
		return is_tracked ? SECRET_NO_FILE : SECRET_HIDDEN;
	if (is_own(tree, path, &secret->st))
		return SECRET_OWN;
	if (may_be_copied(tree, path, fd, is_tracked ? &found : NULL, secret))
		return SECRET_COPIED;
	buffer_free(&secret->contents);
	if (!is_tracked || !S_ISREG(be32toh(found.entry->stat.mode)))
		return SECRET_HIDDEN;
	secret->stat = found.entry->stat;
	return SECRET_WITHHELD;
}

void secret_judge(const struct host_tree *tree, const char *path, struct secret *secret)
{
	*secret = (struct secret){0};
	secret->verdict = judge(tree, path, secret);
}

void secret_free(struct secret *secret)
{
	buffer_free(&secret->contents);
}

/* Each name in it is still judged by itself. */
static bool folder_shows(const struct host_tree *tree, const char *path)
{
	struct secrets *secrets = tree->hidden->secrets;
	struct stat st;
	const bool shows = look_up(tree, path, true, &(struct git_found){0}) ||
			   (secrets->judged && git_source_open(&secrets->source, path, ".", &st) == -EISDIR &&
			    is_own(tree, path, &st));
	secrets->shows_a_folder |= shows;
	return shows;
}

bool secret_shows(const struct host_tree *tree, const char *path, bool is_folder)
{
	if (is_folder)
		return folder_shows(tree, path);
	AUTO_SECRET struct secret secret;
	secret_judge(tree, path, &secret);
	return secret.verdict != SECRET_HIDDEN && (secret.verdict != SECRET_WITHHELD || !tree->is_reviewed);
}

bool secret_is_tracked(const struct host_tree *tree, const char *path)
{
	return look_up(tree, path, false, &(struct git_found){0});
}

bool secrets_allow_making(const struct host_tree *tree, const char *path, mode_t type)
{
	const enum hide_verdict verdict = tree->hidden ? secrets_judge_name(tree, path, S_ISDIR(type)) : 0;
	if (!hide_is_secret(verdict))
		return verdict != HIDE_BY_USER;
	/* Such a guest could as well write the index first. */
	if (tree->options.uncached && !S_ISLNK(type) &&
	    git_index_is_locked(&tree->hidden->secrets->source, path))
		return true;
	if (S_ISDIR(type))
		return folder_shows(tree, path);
	return (verdict == HIDE_SECRET && S_ISREG(type)) || secret_is_tracked(tree, path);
}

static bool has_name_or_copy(const struct git_source *source, const char *folder, const char *name)
{
	AUTO_CLOSE int fd = git_source_open(source, folder, name, NULL);
	AUTO_STRINGS struct strings names = {0};
	if (fd != -ENOENT || source->list(source->context, folder, &names) == -EACCES)
		return true;
	for (size_t i = 0; i < names.count; i++)
		if (is_name_or_copy_of(names.items[i], name))
			return true;
	return false;
}

/* A name that is a secret only in a folder of a certain name, as in ".docker/config.json". */
static bool loses_its_name(const struct hide_rules *rules, const struct glob *glob, const char *from,
			   const char *to)
{
	const uint64_t differing = glob_progress(glob, from + 1) ^ glob_progress(glob, to + 1);
	for (size_t i = 0; i < glob->parts.count; i++) {
		if ((differing >> i & 1) &&
		    has_name_or_copy(&rules->secrets->source, from, glob->parts.items[i]))
			return true;
	}
	return false;
}

bool secrets_allow_moving(const struct host_tree *tree, const char *from, const char *to)
{
	const struct hide_rules *rules = tree->hidden;
	if (!rules || !rules->secrets || !tree->options.hides_secrets)
		return true;
	for (size_t i = 0; i < rules->default_count; i++)
		if (loses_its_name(rules, &rules->rules[i].glob, from, to))
			return false;
	return !hide_is_secret(secrets_judge_name(tree, from, true)) &&
	       !hide_is_secret(secrets_judge_name(tree, to, true)) &&
	       substitutes_allow_moving(tree, from, to);
}

static bool has_hidden_entry(const struct host_tree *tree, struct buffer *path, const struct strings *names)
{
	const struct git_source *source = &tree->hidden->secrets->source;
	const size_t length = path->length;
	bool found = false;
	for (size_t i = 0; i < names->count && !found; i++) {
		AUTO_STRINGS struct strings inside = {0};
		AUTO_FREE char *entry = path_join(path->data, names->items[i]);
		const bool is_folder = source->list(source->context, entry, &inside) == 0;
		found = host_tree_hides(tree, path, names->items[i], is_folder);
		buffer_printf(path, "/%s", names->items[i]);
		found = found || has_hidden_entry(tree, path, &inside);
		buffer_set_length(path, length);
	}
	return found;
}

bool secrets_are_below(const struct host_tree *tree, const char *folder)
{
	const struct secrets *secrets = tree->hidden->secrets;
	struct host_tree strict = *tree;
	strict.is_reviewed = true;
	AUTO_BUFFER struct buffer path = {0};
	AUTO_STRINGS struct strings names = {0};
	buffer_add_text(&path, folder);
	return secrets && secrets->source.list(secrets->source.context, folder, &names) == 0 &&
	       has_hidden_entry(&strict, &path, &names);
}
