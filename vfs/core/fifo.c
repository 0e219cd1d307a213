#include "vfs/core/fifo.h"

#include <sys/inotify.h>

#include "vfs/core/node.h"
#include "vfs/core/watch.h"

#define MAX_PRIVATE_FIFOS 65536

static struct short_text fifo_name(const struct vfs_node *node)
{
	return short_printf("fifo-%lx-%lx", node->attr->st_dev, node->attr->st_ino);
}

static int open_watched(struct vfs_node *node, int flags)
{
	const int folder = node->mount->vfs->run_fd;
	AUTO_CLOSE int handle = watch_is_for(node, CONTENT_EVENTS & ~IN_ATTRIB)
					? openat(folder, fifo_name(node).text, O_PATH | O_CLOEXEC)
					: -1;
	if (handle >= 0)
		watch_await(node, handle, CONTENT_EVENTS & ~IN_ATTRIB);
	return or_errno(openat(folder, fifo_name(node).text, flags));
}

int private_fifo_open(struct vfs_node *node, int flags, struct vfs_opened *opened)
{
	struct vfs *vfs = node->mount->vfs;
	flags = (flags & (O_ACCMODE | O_APPEND)) | O_NONBLOCK | O_CLOEXEC;
	int fd = open_watched(node, flags);
	if (fd == -ENOENT) {
		int err = vfs->fifo_count < MAX_PRIVATE_FIFOS
				  ? or_errno(mkfifoat(vfs->run_fd, fifo_name(node).text, 0600))
				  : -ENFILE;
		if (err)
			return err;
		vfs->fifo_count++;
		fd = open_watched(node, flags);
	}
	return opened_from_fd(fd, opened);
}

void private_fifo_remove(const struct vfs_node *node)
{
	struct vfs *vfs = node->mount->vfs;
	if (unlinkat(vfs->run_fd, fifo_name(node).text, 0) == 0)
		vfs->fifo_count--;
}
