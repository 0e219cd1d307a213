/* Which version of a lower file a change is based on: the one that the guest last read, else the one it
 * found. */
#include "base/clock.h"
#include "vfs/core/watch.h"
#include "vfs/fs/overlay/parts.h"
#include "vfs/store/reads.h"

#define MAX_CHECKSUM_BYTES (1 << 20)

static const char *top_of(const struct vfs_node *node)
{
	return overlay_of(node->mount)->spec.host_path;
}

/* The lower file whose contents a node has, or started from. */
static bool find_original(const struct vfs_node *node, struct buffer *path, struct version *version)
{
	if (!overlay_is_reviewed(node->mount) || vfs_type(node) != S_IFREG)
		return false;
	const struct inode *record = node_record(node);
	if (!record) {
		*version = lower_version(node);
		return lower_origin_of(node, path);
	}
	const struct layer *layer = layer_of(node->mount);
	const struct base *base = layer && record->origin ? base_find(layer, record->origin) : NULL;
	if (!base || !base->version.number)
		return false;
	buffer_add_text(path, record->origin);
	*version = base->version;
	return true;
}

void note_read(const struct vfs_node *node)
{
	AUTO_BUFFER struct buffer path = {0};
	struct version version;
	/* An image never changes, so nothing in it conflicts. */
	if ((layer_is_of_cached_image(&overlay_of(node->mount)->spec) && !git_is_index(node)) ||
	    !find_original(node, &path, &version))
		return;
	reads_note(node->mount->store, top_of(node), buffer_text(&path), &version);
	if (!node->inode)
		git_note_read(node, buffer_text(&path));
}

/* So that a touch on the host, or a checkout and back, is no conflict. */
static struct version with_checksum(struct vfs_node *node, const char *path, struct version version)
{
	if (!node->mount->store->journal || !S_ISREG(version.mode) || version.size > MAX_CHECKSUM_BYTES)
		return version;
	struct vfs_opened file = {.fd = -1};
	struct stat st;
	watch_mute(node);
	if (node->mount->lower->open_origin(node->mount, path, &file) ||
	    contents_checksum(file.fd, &version.checksum) || fstat(file.fd, &st) ||
	    !time_equal(st.st_mtim, version.modified))
		version.checksum = 0;
	close_fd(&file.fd);
	watch_unmute(node);
	return version;
}

void note_base(struct vfs_node *node, const struct version *version)
{
	AUTO_BUFFER struct buffer path = {0};
	struct layer *layer = layer_of(node->mount);
	if (!overlay_is_reviewed(node->mount) || !layer || !lower_origin_of(node, &path))
		return;
	base_set(node->mount->store, layer, buffer_text(&path),
		 with_checksum(node, buffer_text(&path), *version), NULL);
	git_note_covered(node->mount, buffer_text(&path), node->host_mode & S_IFMT);
}

void note_loss_of_contents(struct vfs_node *node)
{
	struct store *store = node->mount->store;
	struct layer *layer = layer_of(node->mount);
	AUTO_BUFFER struct buffer path = {0};
	struct version version;
	if (!layer || !find_original(node, &path, &version))
		return;
	const struct base *base = base_find(layer, buffer_text(&path));
	/* Git's own files are merged, from the version that was read. */
	if (!base || base->copy || !reads_differ(store, top_of(node), base->path, &version))
		return;
	version.number = 0;
	base_set(store, layer, base->path, version, NULL);
}
