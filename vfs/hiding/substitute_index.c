/*
 * Git takes a file for changed if its owner is not the one in the index, and for deleted if it is missing. So
 * the guest's index has the guest's owners, and says "assume unchanged" of what is hidden, or
 * of a withheld secret that git would try to read.
 */
#include "vfs/hiding/secrets.h"
#include "vfs/hiding/substitute.h"

/* An entry of the host's that its form for the guest does not tell. */
struct exception {
	uint32_t key[3]; /* the inode and its change time */
	uint32_t uid, gid;
	uint16_t flags;
};

struct editing {
	const struct host_tree *tree;
	struct git_place place;
	size_t hash_size;
	char *work_tree;
	time_t written;       /* the index, on the host */
	struct buffer folder; /* of the last entry. The index is sorted, so the next is likely to share it */
	bool folder_is_hidden;
	uid_t uid; /* the usual owner on the host */
	gid_t gid;
	struct exception *exceptions;
	size_t exception_count;
};

static void editing_free(struct editing *editing)
{
	free((char *)editing->place.folder);
	free(editing->work_tree);
	buffer_free(&editing->folder);
	free(editing->exceptions);
}

static struct editing editing_of(const struct conversion *conversion)
{
	const struct git_source *source = &conversion->tree->hidden->secrets->source;
	struct editing editing = {conversion->tree, .place = {source, path_parent(conversion->path)}};
	editing.hash_size = git_source_hash_size(source, editing.place.folder);
	editing.work_tree = git_source_work_tree(source, editing.place.folder);
	return editing;
}

static bool is_in_hidden_folder(struct editing *editing, const char *path, size_t length)
{
	const struct hide_rules *rules = editing->tree->hidden;
	struct buffer *last = &editing->folder;
	if (rules->rule_count == rules->default_count ||
	    (length == last->length && memcmp(path, buffer_text(last), length) == 0))
		return editing->folder_is_hidden;
	buffer_set_length(last, 0);
	buffer_add(last, path, length);
	AUTO_FREE char *folder = xprintf("%s/%.*s", editing->work_tree, (int)length - !!length, path);
	editing->folder_is_hidden =
		length && hide_matches_below(rules, editing->work_tree, folder, true, false);
	return editing->folder_is_hidden;
}

/* SECRET_COPIED for any file that shows as it is. False if no rule is about its name. */
static bool judge_entry(struct editing *editing, const struct git_entry *entry, struct secret *secret)
{
	const char *name = path_last_name(entry->path);
	secret->verdict = SECRET_COPIED;
	if (!editing->work_tree)
		return false;
	if (is_in_hidden_folder(editing, entry->path, name - entry->path)) {
		secret->verdict = SECRET_HIDDEN;
		return true;
	}
	if (!hide_may_match(editing->tree->hidden, name))
		return false;
	AUTO_FREE char *path = path_join(editing->work_tree, entry->path);
	/* A worktree's files are in another mount than its index. */
	struct host_tree tree = *editing->tree;
	tree.path = (char *)hide_anchor_over(tree.hidden, path);
	const enum hide_verdict verdict =
		tree.path ? secrets_judge_name(&tree, path, be32toh(entry->stat.mode) == GIT_MODE_SUBMODULE)
			  : 0;
	if (verdict == HIDE_BY_USER)
		secret->verdict = SECRET_HIDDEN;
	else if (hide_is_secret(verdict))
		secret_judge(&tree, path, secret);
	return verdict > HIDE_LIFTED;
}

/* Git goes by the contents if the entry has no size, as after "add -N", or is as young as the index. */
static bool would_be_read(const struct editing *editing, const struct git_entry *entry)
{
	return !entry->stat.size || be32toh(entry->stat.modified[0]) >= editing->written;
}

static bool is_out_of_reach(struct editing *editing, const struct git_entry *entry)
{
	struct secret secret;
	secret.contents = (struct buffer){0};
	judge_entry(editing, entry, &secret);
	secret_free(&secret);
	return secret.verdict == SECRET_HIDDEN ||
	       (secret.verdict == SECRET_WITHHELD && would_be_read(editing, entry));
}

static void edit_for_guest(struct git_entry *entry, void *context)
{
	struct editing *editing = context;
	uid_t uid = be32toh(entry->stat.uid);
	gid_t gid = be32toh(entry->stat.gid);
	host_options_present_owner(&editing->tree->options, &uid, &gid);
	entry->stat.uid = htobe32(uid);
	entry->stat.gid = htobe32(gid);
	if (is_out_of_reach(editing, entry))
		entry->flags |= GIT_ENTRY_ASSUMED_UNCHANGED;
}

int index_for_guest(const struct conversion *conversion, struct buffer *index)
{
	CLEANUP(editing_free) struct editing editing = editing_of(conversion);
	struct stat st;
	AUTO_CLOSE int fd = git_source_open(editing.place.source, editing.place.folder, "index", &st);
	editing.written = fd < 0 ? 0 : st.st_mtim.tv_sec;
	return git_index_edit(index, editing.hash_size, git_read_in_place, &editing.place, edit_for_guest,
			      &editing);
}

static struct exception exception_of(const struct git_entry *entry)
{
	const struct git_stat *data = &entry->stat;
	return (struct exception){
		{data->inode, data->changed[0], data->changed[1]}, data->uid, data->gid, entry->flags};
}

static int by_key(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(((struct exception *)a)->key));
}

static void note_exception(struct git_entry *entry, void *context)
{
	struct editing *editing = context;
	if (be32toh(entry->stat.uid) != editing->uid || be32toh(entry->stat.gid) != editing->gid ||
	    (entry->flags & GIT_ENTRY_ASSUMED_UNCHANGED))
		APPEND(editing->exceptions, editing->exception_count) = exception_of(entry);
}

/* The guest's git has not seen the file that its entry is for, and the host's goes by size and second. */
static bool would_seem_unchanged(const struct git_entry *entry, const struct secret *secret)
{
	return secret->verdict == SECRET_WITHHELD && be32toh(entry->stat.size) == secret->st.st_size &&
	       be32toh(entry->stat.modified[0]) == secret->st.st_mtim.tv_sec;
}

static void edit_for_host(struct git_entry *entry, void *context)
{
	struct editing *editing = context;
	const struct exception own = exception_of(entry);
	const struct exception *known =
		editing->exception_count
			? bsearch(&own, editing->exceptions, editing->exception_count, sizeof(own), by_key)
			: NULL;
	entry->stat.uid = known ? known->uid : htobe32(editing->uid);
	entry->stat.gid = known ? known->gid : htobe32(editing->gid);
	AUTO_SECRET struct secret secret = {0};
	/* By its name, since the host may have changed the file since the guest got the flag. */
	if (judge_entry(editing, entry, &secret) && !(known && (known->flags & GIT_ENTRY_ASSUMED_UNCHANGED)))
		entry->flags &= ~GIT_ENTRY_ASSUMED_UNCHANGED;
	if (would_seem_unchanged(entry, &secret))
		entry->stat.size = 0;
}

int index_for_host(const struct conversion *conversion, struct buffer *index, struct buffer *original)
{
	CLEANUP(editing_free) struct editing editing = editing_of(conversion);
	struct stat folder;
	if (git_source_open(editing.place.source, editing.place.folder, ".", &folder) != -EISDIR)
		return 0;
	editing.uid = folder.st_uid;
	editing.gid = folder.st_gid;
	git_index_edit(original, editing.hash_size, git_read_in_place, &editing.place, note_exception,
		       &editing);
	if (editing.exception_count)
		qsort(editing.exceptions, editing.exception_count, sizeof(*editing.exceptions), by_key);
	return git_index_edit(index, editing.hash_size, conversion->read_sibling ?: git_read_in_place,
			      conversion->read_sibling ? conversion->sibling_context : &editing.place,
			      edit_for_host, &editing);
}
