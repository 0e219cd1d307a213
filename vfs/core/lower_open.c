/*
 * Opening a lower file for a guest. Where that is to see other contents (secrets.h, substitute.h), it gets an
 * anonymous file with those, and never a descriptor of the real one.
 */
#include "base/broker.h"
#include "vfs/core/cache_ops.h"
#include "vfs/core/lower.h"
#include "vfs/hiding/secrets.h"
#include "vfs/store/format.h"
#include "vfs/store/store.h"

#define MAX_HELD_BYTES ((size_t)64 << 20)

static bool may_hold_gits_files(struct vfs_node *dir)
{
	AUTO_BUFFER struct buffer path = {0};
	struct substitution *known = &dir->substitution;
	if (!known->is_folder_judged)
		known->may_hold_gits_files =
			lower_path_of(dir, &path) && substitute_may_be_in(buffer_text(&path));
	known->is_folder_judged = true;
	return known->may_hold_gits_files;
}

static enum substitute_kind kind_at(const struct host_tree *tree, const char *path)
{
	/* A file that is mounted by its own name shows. */
	if (tree->hidden && !streq(path, tree->path) && hide_is_secret(secrets_judge_name(tree, path, false)))
		return SUBSTITUTE_SECRET;
	return substitute_kind_of(tree, path);
}

bool lower_name_is_plain(struct vfs_node *dir, const char *name)
{
	const struct host_tree *tree = dir->mount->host;
	return !host_tree_may_hide(tree, name) && !substitute_may_be_named(tree, name) &&
	       !may_hold_gits_files(dir);
}

enum substitute_kind lower_kind_of_name(struct vfs_node *dir, const char *name, struct buffer *path)
{
	if (lower_name_is_plain(dir, name) || !lower_path_of(dir, path))
		return SUBSTITUTE_NONE;
	buffer_printf(path, "/%s", name);
	return kind_at(dir->mount->host, path->data);
}

static enum substitute_kind kind_of(struct vfs_node *node, struct buffer *path)
{
	if (!S_ISREG(node->host_mode))
		return SUBSTITUTE_NONE;
	if (!vfs_is_mount_root(node))
		return lower_kind_of_name(node->parent, node->name, path);
	host_tree_path(node->mount->host, path);
	return kind_at(node->mount->host, path->data);
}

/* Two mounts of one file may show it with different owners. */
static char *key_of(const struct host_tree *tree, const char *path)
{
	return xprintf("%d:%u:%u:%s", tree->options.owners, tree->options.guest_uid, tree->options.guest_gid,
		       path);
}

static struct held_substitute *find_held(const struct host_tree *tree, const char *path,
					 const struct version *version)
{
	struct held_substitute *held = tree->hidden->secrets->substitutes->held;
	AUTO_FREE char *key = key_of(tree, path);
	for (size_t i = 0; i < HELD_SUBSTITUTES && held[i].key; i++)
		if (streq(held[i].key, key) && version_matches(&held[i].version, version))
			return &held[i];
	return NULL;
}

/* With no contents, records that the file is good as it is. */
static struct held_substitute *hold(const struct host_tree *tree, const char *path,
				    const struct version *version, const struct buffer *contents)
{
	struct held_substitute *held = tree->hidden->secrets->substitutes->held;
	struct held_substitute added = {key_of(tree, path), *version, .fd = -ENODATA};
	if (contents) {
		added.fd = open_text_file("file", buffer_text(contents), contents->length);
		added.size = contents->length;
	}
	size_t kept = 0, bytes = 0;
	for (size_t i = 0; i < HELD_SUBSTITUTES && held[i].key; i++) {
		struct held_substitute old = held[i];
		held[i].key = NULL;
		if (kept + 1 < HELD_SUBSTITUTES && !streq(old.key, added.key) &&
		    (bytes += old.size) <= MAX_HELD_BYTES) {
			held[kept++] = old;
			continue;
		}
		free(old.key);
		close_fd(&old.fd);
	}
	memmove(held + 1, held, kept * sizeof(*held));
	*held = added;
	return held;
}

static void present_size(struct stat *st, size_t size)
{
	st->st_size = (off_t)size;
	st->st_blocks = (blkcnt_t)howmany(size, 512);
}

/* The entry's stat data, so that git finds it unchanged, and the attributes tell nothing of the real file. */
static void present_withheld(const struct git_stat *data, struct stat *st)
{
	st->st_ino = be32toh(data->inode) ?: st->st_ino;
	st->st_mtim = (struct timespec){be32toh(data->modified[0]), be32toh(data->modified[1]) % 1000000000};
	st->st_ctim = (struct timespec){be32toh(data->changed[0]), be32toh(data->changed[1]) % 1000000000};
	st->st_atim = st->st_mtim;
	st->st_mode = (st->st_mode & ~0111) | (be32toh(data->mode) & 0111);
	/* An archiver would not open an empty file, and so not fail. */
	present_size(st, be32toh(data->size) ?: 1);
}

void lower_present_substitute(struct vfs_node *node)
{
	const struct host_tree *tree = node->mount->host;
	struct substitution *substitution = &node->substitution;
	AUTO_BUFFER struct buffer path = {0};
	substitution->kind = kind_of(node, &path);
	substitution->host_size = node->own_attr.st_size;
	substitution->is_withheld = false;
	if (substitution->kind == SUBSTITUTE_SECRET) {
		AUTO_SECRET struct secret secret;
		secret_judge(tree, path.data, &secret);
		substitution->is_withheld = secret.verdict == SECRET_WITHHELD;
		if (substitution->is_withheld)
			present_withheld(&secret.stat, &node->own_attr);
	} else if (substitution->kind == SUBSTITUTE_INDEX) {
		/* Too large to be made for a mere stat, and unless it is split it keeps its size. */
		const struct version version = lower_version(node);
		const struct held_substitute *held = find_held(tree, path.data, &version);
		if (held && held->fd >= 0)
			present_size(&node->own_attr, held->size);
	} else if (substitution->kind) {
		const struct git_source *source = &tree->hidden->secrets->source;
		AUTO_CLOSE int fd = source->open(source->context, path.data, &(struct stat){0}, NULL);
		AUTO_BUFFER struct buffer contents = {0};
		const struct conversion conversion = {tree, path.data, .kind = substitution->kind};
		if (fd >= 0 && substitute_for_guest(&conversion, fd, &contents) > 0)
			present_size(&node->own_attr, contents.length);
	}
}

/* As substitute_for_guest(). */
static int read_secret(const struct conversion *conversion, struct file_id id, struct buffer *out)
{
	AUTO_SECRET struct secret secret;
	secret_judge(conversion->tree, conversion->path, &secret);
	if ((secret.verdict != SECRET_COPIED && secret.verdict != SECRET_OWN) ||
	    !same_file(id, file_id_of(&secret.st)))
		return -EACCES;
	buffer_add(out, secret.contents.data, secret.contents.length);
	return secret.verdict != SECRET_OWN;
}

/*
 * A descriptor that is not the caller's, or ENODATA if the real file will do. All who open the same contents
 * get the same file, so that they share its locks.
 */
static int find_substitute(const struct conversion *conversion, int real, struct file_id id,
			   const struct version *version)
{
	const bool is_index = conversion->kind == SUBSTITUTE_INDEX;
	struct held_substitute *held = find_held(conversion->tree, conversion->path, version);
	if (held && is_index && (held->fd >= 0 || held->fd == -ENODATA))
		return held->fd;
	AUTO_BUFFER struct buffer contents = {0};
	int differs = conversion->kind == SUBSTITUTE_SECRET
			      ? read_secret(conversion, id, &contents)
			      : substitute_for_guest(conversion, real, &contents);
	if (differs < 0 || (!differs && !is_index))
		return differs ?: -ENODATA;
	const uint32_t checksum = is_index ? 0 : checksum_of(buffer_text(&contents), contents.length);
	if (!held || held->fd < 0 || held->checksum != checksum || held->size != contents.length)
		held = hold(conversion->tree, conversion->path, version, differs ? &contents : NULL);
	held->checksum = checksum;
	return held->fd;
}

static int substitute_of(struct vfs_node *node)
{
	struct vfs_opened real;
	AUTO_BUFFER struct buffer path = {0};
	int err = lower_path_of(node, &path) ? node->mount->lower->open(node, O_RDONLY, &real) : -ESTALE;
	if (err)
		return err;
	AUTO_CLOSE int fd = real.fd;
	const struct version version = lower_version(node);
	const struct conversion conversion = {node->mount->host, path.data, .kind = node->substitution.kind};
	return conversion.kind ? find_substitute(&conversion, fd, node->host, &version) : -ENODATA;
}

int lower_has_substitute(struct vfs_node *node)
{
	const int fd = node->substitution.kind ? substitute_of(node) : -ENODATA;
	return fd == -ENODATA ? 0 : fd < 0 ? fd : 1;
}

int lower_open(struct vfs_node *node, int flags, struct vfs_opened *opened)
{
	const int fd = node->substitution.kind && !opens_for_writing(flags) ? substitute_of(node) : -ENODATA;
	if (fd == -ENODATA)
		return node->mount->lower->open(node, flags, opened);
	struct stat st = {0};
	const struct timespec times[] = {node->own_attr.st_atim, node->own_attr.st_mtim};
	int err = fd < 0 ? fd : broker_set_times(fd, NULL, times) ?: or_errno(fstat(fd, &st));
	if (err)
		return err;
	if (node->own_attr.st_size != st.st_size) {
		present_size(&node->own_attr, st.st_size);
		TELL_CACHE(node->mount->vfs, forget, node);
	}
	node->substitution.last = file_id_of(&st);
	return opened_from_fd(reopen_fd(fd, flags & ~(O_DIRECT | O_NOFOLLOW)), opened);
}

bool lower_host_path(struct vfs_node *node, struct buffer *out)
{
	return !node->substitution.kind && node->mount->lower->host_path(node, out);
}

int lower_open_origin(struct vfs_mount *mount, const char *origin, struct vfs_opened *opened)
{
	AUTO_BUFFER struct buffer path = {0};
	host_tree_path(mount->host, &path);
	buffer_add_text(&path, origin);
	const struct conversion conversion = {mount->host, path.data,
					      .kind = kind_at(mount->host, path.data)};
	int err = mount->lower->open_origin(mount, origin, opened);
	if (err || !conversion.kind)
		return err;
	AUTO_CLOSE int real = opened->fd;
	struct stat st;
	if (fstat(real, &st))
		return or_errno(-1);
	const struct version version = version_of(&st);
	const int fd = find_substitute(&conversion, real, opened->id, &version);
	if (fd != -ENODATA)
		return fd < 0 ? fd : opened_from_fd(reopen_fd(fd, O_RDONLY), opened);
	opened->fd = take_fd(&real);
	return or_errno(lseek(opened->fd, 0, SEEK_SET));
}
