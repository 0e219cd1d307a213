#include "vfs/fs/write_through/write_guard.h"

#include "vfs/hiding/secrets.h"

static struct short_text draft_name(void)
{
	/* One that a crash leaves behind is still known for settings. */
	return short_printf(DRAFT_PREFIX "-%d.gitconfig", getpid());
}

static int fill_draft(struct vfs_node *draft, int fd, const struct stat *model, const struct buffer *contents)
{
	/* Git trusts an entry's time only if the index is younger. */
	const struct vfs_change change = {VFS_SET_MODE | VFS_SET_TIMES, model->st_mode & ACCESSPERMS,
					  .times = {model->st_atim, model->st_mtim}};
	return write_all(fd, contents->data, contents->length)
		       ?: draft->mount->lower->changes->change(draft, &change);
}

/* By a new file, since the guest may hold descriptors of any that it has made. */
static int replace(struct vfs_node *dir, const char *name, const struct stat *model,
		   const struct buffer *contents)
{
	const struct lower_changes *changes = dir->mount->lower->changes;
	const struct short_text temporary = draft_name();
	const struct vfs_new file = {.mode = S_IFREG | 0600, .open_flags = O_WRONLY};
	struct lower_entry made = {0};
	struct vfs_opened opened;
	int err = changes->create(dir, temporary.text, &file, &made, &opened);
	if (err)
		return err;
	AUTO_CLOSE int fd = opened.fd;
	struct vfs_node *draft = node_new(dir->mount, dir, temporary.text);
	lower_bind(draft, &made);
	err = fill_draft(draft, fd, model, contents);
	/* Git does not wait for its index either. Settings may be all that holds a credential. */
	if (!err && !streq(name, "index"))
		err = or_errno(fsync(fd));
	err = err ?: changes->rename(draft, dir, name, 0);
	if (err)
		changes->remove(draft);
	return err;
}

/* A log needs no credentials, so it loses them before git goes on with it. */
static int strip_log(struct vfs_node *node)
{
	struct vfs_opened opened;
	AUTO_BUFFER struct buffer contents = {0};
	int err = node->detached || vfs_is_mount_root(node) ? -EACCES : lower_open(node, O_RDONLY, &opened);
	if (err)
		return err;
	AUTO_CLOSE int fd = opened.fd;
	return read_to_end(fd, &contents, GIT_INDEX_MAX_BYTES)
		       ?: replace(node->parent, node->name, node->attr, &contents) ?: lower_mark_stale(node);
}

/* `name` may be NULL. */
static int check_guarded(const struct vfs_node *node, const char *name, bool or_on_the_way)
{
	const struct host_tree *tree = node->mount->host;
	AUTO_BUFFER struct buffer path = {0};
	if (!tree->hidden || !tree->hidden->guarded.count || !lower_path_of(node, &path))
		return 0;
	if (name)
		buffer_printf(&path, "/%s", name);
	return host_tree_check_guarded(tree, buffer_text(&path), or_on_the_way);
}

int guard_permit(struct vfs_node *node, int mask)
{
	return mask & W_OK ? check_guarded(node, NULL, false) : 0;
}

int guard_name(struct vfs_node *dir, const char *name)
{
	return check_guarded(dir, name, true);
}

static int check_secret(struct vfs_node *node)
{
	AUTO_BUFFER struct buffer path = {0};
	if (node->substitution.kind != SUBSTITUTE_SECRET || !lower_path_of(node, &path))
		return 0;
	AUTO_SECRET struct secret secret;
	secret_judge(node->mount->host, path.data, &secret);
	if ((secret.verdict != SECRET_COPIED && secret.verdict != SECRET_OWN) ||
	    !same_file(node->host, file_id_of(&secret.st)))
		return -EACCES;
	secret_give(node->mount->host, node->host, node->name);
	return 0;
}

int guard_file(struct vfs_node *node)
{
	return check_guarded(node, NULL, false) ?: check_secret(node);
}

int guard_removal(struct vfs_node *node)
{
	AUTO_BUFFER struct buffer path = {0};
	return lower_path_of(node, &path) && host_tree_is_of_worktree(node->mount->host, path.data)
		       ? check_secret(node)
		       : guard_file(node);
}

int guard_contents(struct vfs_node *node)
{
	const enum substitute_kind kind = node->substitution.kind;
	if (kind != SUBSTITUTE_SETTINGS && kind != SUBSTITUTE_LOG)
		return guard_file(node);
	const int differs = check_guarded(node, NULL, false) ?: lower_has_substitute(node);
	return differs <= 0 ? differs : kind == SUBSTITUTE_LOG ? strip_log(node) : -EACCES;
}

int guard_new_name(struct vfs_node *dir, const char *name, mode_t type)
{
	const struct host_tree *tree = dir->mount->host;
	AUTO_BUFFER struct buffer path = {0};
	int err = check_guarded(dir, name, name && !S_ISDIR(type));
	if (err || !name || !host_tree_may_hide(tree, name) || !lower_path_of(dir, &path))
		return err;
	buffer_printf(&path, "/%s", name);
	struct lower_entry hidden = {0};
	const bool is_taken = hide_is_secret(secrets_judge_name(tree, path.data, S_ISDIR(type))) &&
			      dir->mount->lower->find(dir, name, &hidden) == 0;
	return !is_taken && secrets_allow_making(tree, path.data, type) ? 0 : -EACCES;
}

void guard_note_name(struct vfs_node *dir, const char *name, struct file_id id, mode_t type)
{
	const struct host_tree *tree = dir->mount->host;
	AUTO_BUFFER struct buffer path = {0};
	if (!name || !(S_ISREG(type) || S_ISDIR(type)) || !host_tree_may_hide(tree, name) ||
	    !lower_path_of(dir, &path))
		return;
	buffer_printf(&path, "/%s", name);
	if (hide_is_secret(secrets_judge_name(tree, path.data, S_ISDIR(type))))
		secret_give(tree, id, name);
}

void guard_note_removal(const struct vfs_node *node)
{
	if (node->mount->host->hidden)
		secret_take_back(node->mount->host, node->host);
}

static int open_real(struct vfs_node *node)
{
	struct vfs_opened opened;
	int err = node && vfs_type(node) == S_IFREG ? node->mount->lower->open(node, O_RDONLY, &opened)
						    : -ENOENT;
	return err ?: opened.fd;
}

int guard_rename(struct vfs_node *node, struct vfs_node *dir, const char *name, struct vfs_node *victim)
{
	AUTO_BUFFER struct buffer path = {0}, contents = {0};
	const enum substitute_kind kind = lower_kind_of_name(dir, name, &path);
	if ((kind != SUBSTITUTE_INDEX && kind != SUBSTITUTE_SETTINGS) || vfs_type(node) != S_IFREG)
		return 0;
	const struct conversion conversion = {dir->mount->host, path.data, .kind = kind};
	AUTO_CLOSE int fd = open_real(node), original = open_real(victim);
	if (fd < 0 || (original < 0 && original != -ENOENT))
		return kind == SUBSTITUTE_INDEX ? 0 : fd < 0 ? fd : original;
	if (kind == SUBSTITUTE_SETTINGS)
		substitute_note_written(conversion.tree, fd);
	int differs =
		or_errno(lseek(fd, 0, SEEK_SET)) ?: substitute_for_host(&conversion, fd, original, &contents);
	if (differs <= 0)
		return differs;
	return replace(dir, name, node->attr, &contents) ?: node->mount->lower->changes->remove(node) ?: 1;
}
