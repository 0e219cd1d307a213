#include "vfs/core/watch.h"

#include <poll.h>
#include <sys/inotify.h>

#include "base/reactor.h"
#include "vfs/core/cache_ops.h"
#include "vfs/core/lower.h"
#include "vfs/store/store.h"

#define READER_EVENTS (IN_ACCESS | IN_OPEN | IN_CLOSE_NOWRITE)
/* Per catch-up, so that a busy writer cannot keep the supervisor here. */
#define MAX_READS 64

/* One watch of the host instance: on a store, a host file that any number of mounts show, or a stand-in. */
struct host_watch {
	int descriptor;
	struct store *store;
	struct watched *users;
	struct vfs_node *awaiting; /* referenced */
	bool is_for_one_event;
	UT_hash_handle hh;
};

/* A file as the guest knows it, which a copy-up or a rename does not change. */
struct watched {
	struct file_id id;
	struct vfs_node *node;
	struct watcher *watchers;
	struct host_watch *host;
	struct watched *next_user;
	struct watcher below; /* in place of `host`, for a file of a lower VFS */
	bool delivering;
	UT_hash_handle hh;
};

struct watches {
	struct vfs *vfs;
	struct io_op readable;
	struct watched *watched;
	struct host_watch *host_watches;
	size_t count;
	uint32_t last_cookie;
	const struct vfs_node *muted;
	struct watcher foreign_store; /* there is at most one, which is the owner */
};

/* From the host, or from a lower VFS. */
struct outside_event {
	uint32_t mask, cookie;
	const char *name;
};

static struct watched *watched_of(const struct vfs_node *node)
{
	const struct watches *watches = node->mount->vfs->watches;
	struct watched *watched = NULL;
	struct file_id id = file_id_of(node->attr);
	if (watches) // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult)
		HASH_FIND(hh, watches->watched, &id, sizeof(id), watched);
	return watched;
}

static void free_host_watch(struct host_watch *host)
{
	vfs_unref(host->awaiting);
	free(host);
}

static void remove_host_watch(struct watches *watches, struct host_watch *host)
{
	inotify_rm_watch(watches->readable.fd, host->descriptor);
	HASH_DEL(watches->host_watches, host);
	free_host_watch(host);
}

static void disconnect(struct watches *watches, struct watched *watched)
{
	struct host_watch *host = TAKE(watched->host);
	watch_remove(&watched->below);
	if (host)
		LL_DELETE2(host->users, watched, next_user);
	if (host && !host->users)
		remove_host_watch(watches, host);
}

static void release_if_unwatched(struct watched *watched)
{
	if (watched->watchers || watched->delivering)
		return;
	struct watches *watches = watched->node->mount->vfs->watches;
	disconnect(watches, watched);
	HASH_DEL(watches->watched, watched);
	vfs_unref(watched->node);
	free(watched);
}

void watch_remove(struct watcher *watcher)
{
	struct watched *watched = TAKE(watcher->watched);
	if (!watched)
		return;
	DL_DELETE(watched->watchers, watcher);
	watched->node->mount->vfs->watches->count--;
	release_if_unwatched(watched);
}

static void deliver(struct watched *watched, uint32_t mask, uint32_t cookie, const char *name)
{
	if (!watched)
		return;
	watched->delivering = true;
	struct watcher *watcher, *next;
	const bool is_by_lost_name = *name && (mask & IN_EXCL_UNLINK);
	DL_FOREACH_SAFE(watched->watchers, watcher, next)
		if (!is_by_lost_name || (watcher->mask & mask & IN_ALL_EVENTS))
			watcher->deliver(watcher, mask, cookie, name);
	while ((mask & IN_DELETE_SELF) && (watcher = watched->watchers)) {
		watch_remove(watcher);
		watcher->deliver(watcher, IN_IGNORED, 0, "");
	}
	watched->delivering = false;
	release_if_unwatched(watched);
}

static uint32_t with_type(const struct vfs_node *node, uint32_t mask)
{
	return mask | (node && vfs_is_dir(node) && !(mask & (IN_DELETE_SELF | IN_MOVE_SELF)) ? IN_ISDIR : 0);
}

static void deliver_to_node_and_folder(struct vfs_node *node, uint32_t mask)
{
	if (node->detached && !(mask & IN_ATTRIB))
		mask |= IN_EXCL_UNLINK;
	if (node->parent && !vfs_is_mount_root(node) && !(mask & IN_DELETE_SELF))
		deliver(watched_of(node->parent), with_type(node, mask), 0, node->name);
	deliver(watched_of(node), with_type(node, mask), 0, "");
}

static void take_store_event(const struct watches *watches, const struct store *store,
			     const struct outside_event *event)
{
	const struct inode *record = *event->name ? inode_find(store, strtoull(event->name, NULL, 10)) : NULL;
	const struct vfs_inode *inode = record ? record->user : NULL;
	/* An inode with no name yet is being copied up or created. */
	if (!inode || (watches->muted && watches->muted->inode == inode))
		return;
	/* The host does not say which of several names was used. */
	const struct vfs_node *used = event->mask & READER_EVENTS ? inode->last_opener : inode->last_writer;
	struct vfs_node *node = inode->aliases, *alias;
	DL_FOREACH2(inode->aliases, alias, next_alias)
		if (node != used && (alias == used || node->detached))
			node = alias;
	deliver_to_node_and_folder(node, event->mask & CONTENT_EVENTS);
}

static void take_host_event(const struct watches *watches, struct watched *watched,
			    const struct outside_event *event)
{
	struct vfs_node *node = watched->node;
	const char *name = event->name;
	struct vfs_node *subject = *name ? node_child(node, name) : node;
	bool is_read = event->mask & READER_EVENTS;
	if (*name && (lower_hides(node, name, event->mask & IN_ISDIR) ||
		      (node->mount->store && starts_with(name, DRAFT_PREFIX))))
		return;
	/* Those are our own listings. */
	if (is_read && ((event->mask & IN_ISDIR) || (subject && subject == watches->muted)))
		return;
	if (!is_read && node->mount->store) {
		/* The guest will look at once, and must not be told what we knew before. */
		vfs_expire(watches->vfs);
		if (*name ? node_dentry(node, name) || !lower_shows_in(node) : node->is_upper)
			return;
	}
	if (subject && (event->mask & IN_DELETE))
		node_drop_cached_fd(subject);
	deliver(watched, event->mask, event->cookie, name);
}

static void take_event(struct watches *watches, const struct inotify_event *event)
{
	struct watched *watched, *next;
	struct host_watch *host, *next_host;
	if (event->mask & IN_Q_OVERFLOW) {
		HASH_ITER(hh, watches->watched, watched, next)
			deliver(watched, IN_Q_OVERFLOW, 0, "");
		HASH_ITER(hh, watches->host_watches, host, next_host)
			if (host->awaiting)
				remove_host_watch(watches, host);
		return;
	}
	HASH_FIND_INT(watches->host_watches, &event->wd, host);
	if (host && host->awaiting) {
		if (event->mask & IN_ALL_EVENTS)
			deliver_to_node_and_folder(host->awaiting, event->mask & IN_ALL_EVENTS);
		if (host->is_for_one_event || (event->mask & IN_IGNORED))
			remove_host_watch(watches, host);
		return;
	}
	if (!host || (event->mask & IN_IGNORED))
		return;
	const struct outside_event outside = {event->mask, event->cookie, event->len ? event->name : ""};
	if (host->store) {
		take_store_event(watches, host->store, &outside);
		return;
	}
	LL_FOREACH_SAFE2(host->users, watched, next, next_user)
		take_host_event(watches, watched, &outside);
}

static void on_foreign_store_event(struct watcher *watcher, uint32_t mask, uint32_t cookie, const char *name)
{
	if (mask & CONTENT_EVENTS)
		take_store_event(CONTAINER_OF(watcher, struct watches, foreign_store), watcher->owner,
				 &(struct outside_event){mask, cookie, name});
}

static void on_lower_file_event(struct watcher *watcher, uint32_t mask, uint32_t cookie, const char *name)
{
	struct watched *watched = CONTAINER_OF(watcher, struct watched, below);
	if (!(mask & IN_IGNORED))
		take_host_event(watched->node->mount->vfs->watches, watched,
				&(struct outside_event){mask, cookie, name});
}

void watch_catch_up(struct vfs *vfs)
{
	NOT_ZEROED _Alignas(struct inotify_event) char events[8192];
	if (vfs->watches && vfs->lower_vfs)
		watch_catch_up(vfs->lower_vfs);
	for (int i = 0; vfs->watches && i < MAX_READS; i++) {
		ssize_t size = read(vfs->watches->readable.fd, events, sizeof(events));
		if (size <= 0)
			return;
		for (ssize_t offset = 0; offset < size;) {
			const struct inotify_event *event = (const struct inotify_event *)(events + offset);
			take_event(vfs->watches, event);
			offset += (ssize_t)(sizeof(*event) + event->len);
		}
	}
}

static void on_readable(struct io_op *op, int result)
{
	struct vfs *vfs = CONTAINER_OF(op, struct watches, readable)->vfs;
	watch_catch_up(vfs);
	if (result >= 0)
		reactor_start(vfs->reactor, op);
}

static int start_watching(struct vfs *vfs)
{
	int fd = or_errno(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
	if (fd < 0)
		return fd;
	/* That withdraws the approved opens, of which a watcher would not be told. */
	TELL_CACHE(vfs, empty, vfs);
	vfs->watches = NEW(struct watches);
	vfs->watches->vfs = vfs;
	vfs->watches->readable =
		(struct io_op){.kind = IO_POLL, .fd = fd, .events = POLLIN, .done = on_readable};
	reactor_start(vfs->reactor, &vfs->watches->readable);
	return 0;
}

static int watch_on_host(struct watches *watches, int handle, uint32_t mask, struct host_watch **host)
{
	int descriptor = or_errno(inotify_add_watch(watches->readable.fd, fd_path(handle).text, mask));
	if (descriptor < 0)
		return descriptor;
	HASH_FIND_INT(watches->host_watches, &descriptor, *host);
	if (!*host) {
		*host = NEW(struct host_watch);
		(*host)->descriptor = descriptor;
		HASH_ADD_INT(watches->host_watches, descriptor, *host);
	}
	return 0;
}

static int watch_below(struct vfs *vfs, struct vfs_node *lower_node, struct watcher *watcher)
{
	if (watcher->watched)
		return 0;
	/* What happened before now is not for this watcher. */
	watch_catch_up(vfs->lower_vfs);
	return vfs->lower->may_watch(vfs, lower_node) ?: watch_add(lower_node, watcher);
}

static int connect_to_store(struct watches *watches, struct store *store)
{
	if (store->is_foreign) {
		watches->foreign_store.deliver = on_foreign_store_event;
		watches->foreign_store.owner = store;
		return watch_below(watches->vfs, store_lower_node(store), &watches->foreign_store);
	}
	struct host_watch *host;
	int err = watch_on_host(watches, store->bodies.fd, CONTENT_EVENTS, &host);
	if (!err)
		host->store = store;
	return err;
}

static int connect_to_lower_vfs(struct watched *watched)
{
	struct vfs_node *node = watched->node, *lower_node;
	int err = node->mount->lower->find_node(node, &lower_node);
	if (err)
		return err == -ENOENT && node->inode ? 0 : err;
	watched->below.deliver = on_lower_file_event;
	return watch_below(node->mount->vfs, lower_node, &watched->below);
}

static int connect_to_host(struct watches *watches, struct watched *watched)
{
	struct vfs_node *node = watched->node;
	int err = node->mount->store ? connect_to_store(watches, node->mount->store) : 0;
	if (err || !node->mount->host || (node->inode && !vfs_is_dir(node)))
		return err;
	if (is_stacked(node->mount))
		return connect_to_lower_vfs(watched);
	AUTO_CLOSE int handle = node->mount->lower->open_handle(node);
	if (handle == -ENOENT && node->inode)
		return 0;
	err = handle < 0 ? handle : watch_on_host(watches, handle, IN_ALL_EVENTS, &watched->host);
	if (!err)
		LL_PREPEND2(watched->host->users, watched, next_user);
	return err;
}

struct watcher *watch_find(struct vfs_node *node, const void *owner)
{
	watch_catch_up(node->mount->vfs);
	const struct watched *watched = watched_of(node);
	struct watcher *watcher = NULL;
	if (watched)
		DL_SEARCH_SCALAR(watched->watchers, watcher, owner, owner);
	return watcher;
}

int watch_add(struct vfs_node *node, struct watcher *watcher)
{
	struct vfs *vfs = node->mount->vfs;
	int err = vfs->watches ? 0 : start_watching(vfs);
	if (err || vfs->watches->count >= VFS_MAX_WATCHES)
		return err ?: -ENOSPC;
	struct watched *watched = watched_of(node);
	if (!watched) {
		watched = NEW(struct watched);
		watched->id = file_id_of(node->attr);
		watched->node = vfs_ref(node);
		HASH_ADD(hh, vfs->watches->watched, id, sizeof(watched->id), watched);
		err = connect_to_host(vfs->watches, watched);
		if (err) {
			release_if_unwatched(watched);
			return err;
		}
	}
	watcher->watched = watched;
	DL_APPEND(watched->watchers, watcher);
	vfs->watches->count++;
	return 0;
}

void watch_follow(struct vfs_node *node, struct file_id old)
{
	struct watches *watches = node->mount->vfs->watches;
	struct watched *watched = NULL;
	if (watches)
		HASH_FIND(hh, watches->watched, &old, sizeof(old), watched);
	if (!watched || watched->node != node)
		return;
	disconnect(watches, watched);
	HASH_DEL(watches->watched, watched);
	watched->id = file_id_of(node->attr);
	HASH_ADD(hh, watches->watched, id, sizeof(watched->id), watched);
	connect_to_host(watches, watched);
}

struct file_id watch_file(const struct watcher *watcher)
{
	return watcher->watched->id;
}

bool watch_is_on(const struct vfs_node *node)
{
	return watched_of(node);
}

static bool has_watcher_for(const struct watched *watched, uint32_t mask)
{
	for (const struct watcher *watcher = watched ? watched->watchers : NULL; watcher;
	     watcher = watcher->next)
		if (watcher->mask & mask)
			return true;
	return false;
}

bool watch_is_for(const struct vfs_node *node, uint32_t mask)
{
	return has_watcher_for(watched_of(node), mask) ||
	       (node->parent && has_watcher_for(watched_of(node->parent), mask));
}

int watch_await(struct vfs_node *node, int fd, uint32_t mask)
{
	struct host_watch *host;
	if (watch_on_host(node->mount->vfs->watches, fd, mask | IN_MASK_CREATE, &host))
		return 0;
	host->awaiting = vfs_ref(node);
	host->is_for_one_event = mask & IN_ONESHOT;
	return host->descriptor;
}

bool watch_is_awaiting(struct vfs *vfs, int number)
{
	struct host_watch *host;
	watch_catch_up(vfs);
	HASH_FIND_INT(vfs->watches->host_watches, &number, host);
	return host;
}

void watches_destroy(struct vfs *vfs)
{
	if (!vfs->watches)
		return;
	watch_remove(&vfs->watches->foreign_store);
	reactor_cancel(vfs->reactor, &vfs->watches->readable);
	close(vfs->watches->readable.fd);
	HASH_FREE_ALL(vfs->watches->host_watches, free_host_watch);
	free(TAKE(vfs->watches));
}

void watch_notify_self(struct vfs_node *node, uint32_t mask)
{
	watch_catch_up(node->mount->vfs);
	deliver(watched_of(node), with_type(node, mask), 0, "");
}

void watch_notify_name(struct vfs_node *dir, const char *name, const struct vfs_node *node, uint32_t mask,
		       uint32_t cookie)
{
	watch_catch_up(dir->mount->vfs);
	deliver(watched_of(dir), with_type(node, mask), cookie, name);
}

void watch_notify(struct vfs_node *node, uint32_t mask)
{
	watch_catch_up(node->mount->vfs);
	deliver_to_node_and_folder(node, mask);
}

void watch_note_use(struct vfs_node *node, bool writes)
{
	struct vfs_inode *inode = node->inode;
	if (!inode)
		return;
	/* What has happened so far was by the other name. */
	if (inode->aliases->next_alias)
		watch_catch_up(node->mount->vfs);
	inode->last_opener = node;
	inode->last_writer = writes ? node : inode->last_writer;
}

void watch_note_new_file(struct vfs_node *node)
{
	/* Before catching up, since the host has already seen the new file opened. */
	deliver(watched_of(node->parent), with_type(node, IN_CREATE), 0, node->name);
}

uint32_t watch_new_cookie(struct vfs *vfs)
{
	/* The host's cookies count up from 1. */
	return vfs->watches ? ++vfs->watches->last_cookie | 1U << 30 : 0;
}

void watch_mute(struct vfs_node *node)
{
	struct vfs *vfs = node->mount->vfs;
	watch_catch_up(vfs);
	if (vfs->watches)
		vfs->watches->muted = node;
}

void watch_unmute(struct vfs_node *node)
{
	struct vfs *vfs = node->mount->vfs;
	watch_catch_up(vfs);
	if (vfs->watches)
		vfs->watches->muted = NULL;
}
