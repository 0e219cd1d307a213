/* Work that a guest has left in $HOME, which goes when the sandbox is removed. */
#include "supervisor/state/review.h"

static bool is_home(const struct layer_spec *spec)
{
	return spec->role == LAYER_PRIVATE && !*spec->host_path && !(spec->flags & LAYER_TEMPORARY) &&
	       *spec->guest_path == '/' && !streq(spec->guest_path, "/") &&
	       !streq(spec->guest_path, "/dev") && !streq(spec->guest_path, "/work");
}

static void look_below(struct inode *top, struct home_work *work)
{
	work->files += S_ISREG(top->attr.st_mode) && !top->is_transient;
	AUTO_FREE struct inode **folders = NULL;
	const size_t count = folders_below(top, &folders);
	for (size_t i = 0; i < count; i++) {
		FOR_EACH_DENTRY(dentry, folders[i])
			work->files += dentry->inode && S_ISREG(dentry->inode->attr.st_mode);
		if (work->work_tree || !dentry_find(folders[i], ".git"))
			continue;
		AUTO_BUFFER struct buffer path = {0};
		buffer_add_text(&path, "~");
		folder_path(folders[i], &path);
		work->work_tree = buffer_take(&path);
	}
}

struct home_work home_work_of(const struct store *store)
{
	struct home_work work = {0};
	FOR_EACH_LAYER(layer, store)
		for (const struct dentry *dentry = is_home(&layer->spec) ? layer->top->entries : NULL; dentry;
		     dentry = dentry->hh.next)
			if (dentry->inode && *dentry->name != '.')
				look_below(dentry->inode, &work);
	return work;
}

void home_work_free(struct home_work *work)
{
	free(TAKE(work->work_tree));
}

char *home_work_text(const struct home_work *work)
{
	if (work->work_tree)
		return xprintf("the sandbox's $HOME holds the git work tree %s", work->work_tree);
	return work->files ? xprintf("the sandbox's $HOME holds %zu file%s", work->files,
				     work->files == 1 ? "" : "s")
			   : NULL;
}
