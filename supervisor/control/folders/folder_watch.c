/*
 * The WatchFolder request: a watcher on each folder of a tree. Events come in the middle of the VFS's
 * operations, so they only take note, and the tree is mended in a turn of its own.
 */
#include <sys/inotify.h>

#include "emulation/limits/stall.h"
#include "supervisor/control/guest_paths.h"
#include "supervisor/control/handlers.h"
#include "vfs/core/watch.h"

#define FOLDERS_A_TURN 32
/* For all of a sandbox's watches. A guest can make any number of folders. */
#define MAX_WATCHED_BYTES (64 << 20)

struct watched_folder {
	struct watcher watcher;
	struct folder_watch *watch;
	char *path;      /* from the top; "" for that */
	bool is_new;     /* so what is found in it has to be told */
	bool is_in_line; /* for its watcher */
	struct watched_folder *parent, *children;
	struct watched_folder *prev, *next; /* in line, or among those that have gone */
	UT_hash_handle hh;
};

struct folder_watch {
	struct control_call *call;
	char *path;
	bool is_recursive, is_in_place;
	bool has_lost_events, needs_new_tree;
	int failure; /* with which it is about to end */
	struct watched_folder *top, *line, *gone;
	struct io_op turn;
	struct folder_watch *prev, *next;
};

static void ask_for_turn(struct folder_watch *watch)
{
	if (watch->turn.state == IO_IDLE)
		reactor_post(watch->call->server->sandbox->reactor, &watch->turn);
}

static void tell(struct folder_watch *watch, const char *kind, const char *path, bool is_folder)
{
	if (!watch->is_in_place || watch->has_lost_events)
		return;
	watch->has_lost_events = connection_is_full(watch->call->connection);
	if (watch->has_lost_events)
		call_await_room(watch->call);
	else
		call_send(watch->call,
			  RESPONSE(FILE_EVENT, file_event,
				   MESSAGE(FileEvent, file_event, .kind = (char *)kind,
					   .path = bytes_of_text(path), .is_folder = is_folder)));
}

static void on_room(struct control_call *call)
{
	struct folder_watch *watch = call->data;
	watch->has_lost_events = false;
	tell(watch, "overflow", "", false);
}

static char *path_in(const struct watched_folder *folder, const char *name)
{
	return *folder->path ? path_join(folder->path, name) : xstrdup(name);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than a path is long. */
static void drop(struct watched_folder *folder)
{
	struct folder_watch *watch = TAKE(folder->watch);
	while (folder->children)
		drop(folder->children);
	if (folder->parent)
		HASH_DEL(folder->parent->children, folder);
	if (folder->is_in_line)
		DL_DELETE(watch->line, folder);
	DL_APPEND(watch->gone, folder);
}

static size_t bytes_for(const char *path)
{
	return sizeof(struct watched_folder) + strlen(path);
}

static void free_gone(struct folder_watch *watch)
{
	while (watch->gone) {
		AUTO_FREE struct watched_folder *folder = watch->gone;
		DL_DELETE(watch->gone, folder);
		watch_remove(&folder->watcher);
		watch->call->server->watched_bytes -= bytes_for(folder->path);
		free(folder->path);
	}
}

static void drop_child(struct watched_folder *folder, const char *path)
{
	struct watched_folder *child;
	HASH_FIND_STR(folder->children, path, child);
	if (child)
		drop(child);
}

static void deliver(struct watcher *watcher, uint32_t mask, uint32_t cookie, const char *name);

static struct watched_folder *add(struct folder_watch *watch, struct watched_folder *parent, const char *path,
				  bool is_new)
{
	size_t *held = &watch->call->server->watched_bytes;
	ask_for_turn(watch);
	if (parent && *held > MAX_WATCHED_BYTES) {
		watch->failure = -ENOSPC;
		return NULL;
	}
	*held += bytes_for(path);
	struct watched_folder *folder = NEW(struct watched_folder);
	*folder = (struct watched_folder){
		{.deliver = deliver, .owner = folder}, watch, xstrdup(path), is_new, true, .parent = parent};
	if (parent) {
		drop_child(parent, path);
		HASH_ADD_KEYPTR(hh, parent->children, folder->path, strlen(path), folder);
	}
	DL_APPEND(watch->line, folder);
	return folder;
}

static const char *kind_of(uint32_t mask)
{
	if (mask & (IN_CREATE | IN_MOVED_TO))
		return "created";
	if (mask & (IN_DELETE | IN_MOVED_FROM))
		return "removed";
	return mask & IN_MODIFY ? "modified" : mask & IN_ATTRIB ? "attributes" : NULL;
}

static void deliver(struct watcher *watcher, uint32_t mask, uint32_t cookie UNUSED, const char *name)
{
	struct watched_folder *folder = watcher->owner;
	struct folder_watch *watch = folder->watch;
	if (!watch)
		return;
	watch->needs_new_tree |= (mask & IN_Q_OVERFLOW) != 0;
	if (folder == watch->top && (mask & (IN_DELETE_SELF | IN_MOVE_SELF)))
		watch->failure = -ENOENT;
	if (*name && kind_of(mask)) {
		AUTO_FREE char *path = path_in(folder, name);
		tell(watch, kind_of(mask), path, mask & IN_ISDIR);
		if (mask & (IN_DELETE | IN_MOVED_FROM))
			drop_child(folder, path);
		else if (watch->is_recursive && (mask & IN_ISDIR) && (mask & (IN_CREATE | IN_MOVED_TO)))
			add(watch, folder, path, true);
	}
	if (watch->needs_new_tree || watch->failure || watch->gone)
		ask_for_turn(watch);
}

static int add_contents(struct watched_folder *folder, struct vfs_node *node)
{
	AUTO_STRINGS struct strings names = {0};
	const int err = vfs_list_names(node, &names);
	for (size_t i = 0; !err && i < names.count; i++) {
		struct vfs_node *child;
		/* An event may have dropped the folder meanwhile. */
		if (vfs_lookup(node, names.items[i], &child) || !folder->watch)
			continue;
		AUTO_FREE char *path = path_in(folder, names.items[i]);
		if (folder->is_new)
			tell(folder->watch, "created", path, vfs_is_dir(child));
		/* Nothing tells of changes in /proc and the like. */
		if (vfs_is_dir(child) && (child->mount->store || child->mount->host))
			add(folder->watch, folder, path, folder->is_new);
	}
	return err;
}

static int start_watching(struct watched_folder *folder)
{
	const struct folder_watch *watch = folder->watch;
	AUTO_FREE char *whole = *folder->path ? path_join(watch->path, folder->path) : xstrdup(watch->path);
	struct guest_path path;
	struct vfs_node *node;
	int err = strlen(whole) >= PATH_MAX
			  ? -ENAMETOOLONG
			  : guest_path_begin(&path, watch->call->server, bytes_of_text(whole));
	err = err ?: vfs_walk(&path.walk, path.text, folder == watch->top, &node);
	err = err ?: vfs_is_dir(node) ? vfs_permission(node, &path.user, R_OK | X_OK) : -ENOTDIR;
	err = err ?: watch_add(node, &folder->watcher);
	return err || !watch->is_recursive ? err : add_contents(folder, node);
}

/* A folder below the top that has gone again, or is not the guest's to read, is no fault. */
static int serve_line(struct folder_watch *watch)
{
	for (int count = 0; watch->line && count < FOLDERS_A_TURN; count++) {
		struct watched_folder *folder = watch->line;
		DL_DELETE(watch->line, folder);
		folder->is_in_line = false;
		const int err = start_watching(folder);
		if (err && (folder == watch->top ||
			    (err != -ENOENT && err != -ENOTDIR && err != -EACCES && err != -ESTALE)))
			return err;
	}
	return 0;
}

static void take_turn(struct io_op *op, int result UNUSED)
{
	struct folder_watch *watch = CONTAINER_OF(op, struct folder_watch, turn);
	struct vfs *vfs = &watch->call->server->sandbox->vfs;
	current_request.caller = 0;
	vfs_tidy(vfs);
	/* What has happened before a watcher is there is not for it. */
	watch_catch_up(vfs);
	if (watch->needs_new_tree) {
		drop(watch->top);
		watch->top = add(watch, NULL, "", false);
		watch->has_lost_events = watch->is_in_place;
		watch->needs_new_tree = false;
	}
	free_gone(watch);
	int err = watch->failure ?: stall_guard_begin(watch->call->server->sandbox);
	if (!err) {
		err = serve_line(watch) ?: watch->failure;
		stall_guard_end();
	}
	if (err) {
		guest_path_fail(watch->call, watch->path, err);
	} else if (watch->line) {
		ask_for_turn(watch);
	} else if (!watch->is_in_place) {
		watch->is_in_place = true;
		call_send(watch->call, RESPONSE(DONE, done, EMPTY));
	} else if (watch->has_lost_events) {
		call_await_room(watch->call);
	}
}

static void release(struct control_call *call)
{
	AUTO_FREE struct folder_watch *watch = call->data;
	drop(watch->top);
	free_gone(watch);
	reactor_cancel(call->server->sandbox->reactor, &watch->turn);
	DL_DELETE(call->server->folder_watches, watch);
	free(watch->path);
}

int handle_watch_folder(struct control_call *call, const Trapbox__Request *request)
{
	static const struct call_kind kind = {.on_room = on_room, .release = release};
	struct guest_path path;
	const int err = guest_path_begin(&path, call->server, request->watch_folder->path);
	if (err)
		return err;
	struct folder_watch *watch = call->data = NEW(struct folder_watch);
	*watch = (struct folder_watch){call, xstrdup(path.text), request->watch_folder->recursive,
				       .turn.done = take_turn};
	call->kind = &kind;
	DL_APPEND(call->server->folder_watches, watch);
	watch->top = add(watch, NULL, "", false);
	return 0;
}

void folder_watches_start_afresh(struct control_server *server)
{
	struct folder_watch *watch;
	DL_FOREACH(server->folder_watches, watch) {
		watch->needs_new_tree = true;
		ask_for_turn(watch);
	}
}
