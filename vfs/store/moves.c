#include "vfs/store/moves.h"
#include "vfs/store/tree.h"

/* A folder that is at `to` now. With no `to`, what was at that path has been cleared away. */
struct redirect {
	char *from, *to;
	UT_hash_handle hh;
};

struct short_text parked_path(uint64_t number)
{
	return short_printf("/" PARKED_PREFIX "%lu", number);
}

static void add_redirect(struct redirect **table, const char *from, const char *to)
{
	struct redirect *redirect = NEW(struct redirect);
	*redirect = (struct redirect){.from = xstrdup(from), .to = to ? xstrdup(to) : NULL};
	HASH_ADD_KEYPTR(hh, *table, redirect->from, strlen(from), redirect);
}

static void free_redirect(struct redirect *redirect)
{
	free(redirect->from);
	free(redirect->to);
	free(redirect);
}

/* The deepest at or above the path. */
static const struct redirect *redirect_over(const struct redirect *table, const char *path)
{
	const struct redirect *found = NULL;
	for (const char *end = strchr(path, '\0'); !found && end && end > path;
	     end = memrchr(path, '/', end - path))
		HASH_FIND(hh, table, path, (size_t)(end - path), found);
	return found;
}

static char *redirected(const struct redirect *table, const char *path)
{
	const struct redirect *redirect = path ? redirect_over(table, path) : NULL;
	return redirect ? xprintf("%s%s", redirect->to, path + strlen(redirect->from)) : NULL;
}

static void redirect_origins(struct store *store, const struct layer *layer, const struct redirect *moved)
{
	AUTO_FREE struct inode **folders = NULL;
	size_t count = folders_below(layer->top, &folders);
	for (size_t i = 0; i < count; i++)
		FOR_EACH_DENTRY(dentry, folders[i]) {
			struct inode *inode = dentry->inode;
			/* A file with several names comes by more than once. */
			char *origin = inode && !inode->is_changed ? redirected(moved, inode->origin) : NULL;
			if (!origin)
				continue;
			free(inode->origin);
			inode->origin = origin;
			inode_changed(store, inode);
		}
}

static void redirect_bases(struct store *store, struct layer *layer, const struct redirect *moved,
			   const struct redirect *cleared)
{
	struct carried {
		char *path;
		struct version version;
	};
	AUTO_FREE struct carried *carried = NULL;
	size_t count = 0;
	struct base *base, *next;
	HASH_ITER(hh, layer->bases, base, next) {
		char *path = redirected(moved, base->path);
		if (path)
			APPEND(carried, count) = (struct carried){path, base->version};
		if (path || redirect_over(cleared, base->path))
			base_drop(store, layer, base);
	}
	while (count--) {
		base_set(store, layer, carried[count].path, carried[count].version, NULL);
		free(carried[count].path);
	}
}

void layer_follow_moves(struct store *store, struct layer *layer, folder_number_function *number_at,
			void *context)
{
	struct redirect *moved = NULL, *cleared = NULL;
	while (layer->moves) {
		struct move *move = layer->moves;
		const struct short_text parked = parked_path(move->number);
		if (number_at(move->to, context) == move->number) {
			add_redirect(&moved, move->from, move->to);
			add_redirect(&cleared, move->to, NULL);
		} else if (number_at(parked.text, context) == move->number && inode_is_folder(layer->top)) {
			add_redirect(&moved, move->from, parked.text);
			dentry_set(store, layer->top, parked.text + 1, NULL);
		}
		move_drop(store, layer, move);
	}
	if (moved) {
		redirect_origins(store, layer, moved);
		redirect_bases(store, layer, moved, cleared);
	}
	HASH_FREE_ALL(moved, free_redirect);
	HASH_FREE_ALL(cleared, free_redirect);
}

static void drop_whiteout(struct store *store, const struct layer *layer, const char *path)
{
	const char *rest;
	const struct inode *folder = layer_descend(layer, path, &rest);
	struct dentry *dentry = folder && *rest ? dentry_find(folder, rest + 1) : NULL;
	if (dentry && !dentry->inode)
		dentry_drop(store, dentry);
}

size_t layer_note_hosts_moves(struct store *store, struct layer *layer, folder_number_function *number_at,
			      void *context)
{
	AUTO_FREE uint64_t *ids = NULL;
	const size_t count = layer_find_moved_folders(layer, &ids);
	for (size_t i = 0; i < count; i++) {
		const struct inode *folder = inode_find(store, ids[i]);
		AUTO_BUFFER struct buffer path = {0};
		if (!folder_path(folder, &path) || !path.length || number_at(folder->origin, context))
			continue;
		/* Not one that was there before, and that the guest has removed. */
		const uint64_t number = base_find(layer, path.data) ? 0 : number_at(path.data, context);
		if (!number)
			continue;
		move_set(store, layer, folder->origin, path.data, number);
		drop_whiteout(store, layer, folder->origin);
	}
	return count;
}

bool layer_has_parked_folder(const struct layer *layer)
{
	FOR_EACH_DENTRY(dentry, layer->top)
		if (!dentry->inode && starts_with(dentry->name, PARKED_PREFIX))
			return true;
	return false;
}
