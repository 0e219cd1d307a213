/* The file requests that stream to the client: contents and listings. Each moves one piece a turn. */
#include "base/helper.h"
#include "supervisor/control/guest_paths.h"
#include "supervisor/control/handlers.h"

/* With the longest names and targets, these still fit in a frame. */
#define ENTRIES_PER_LISTING 128

struct transfer {
	char *path;
	struct vfs_node *node; /* counted, so that the quota and the store see the file as in use */
	int fd;
	uint64_t offset, end; /* bytes of a file, or entries of a folder */
	struct strings names;
};

static void release(struct control_call *call)
{
	AUTO_FREE struct transfer *transfer = call->data;
	close_fd(&transfer->fd);
	vfs_unref(transfer->node);
	strings_free(&transfer->names);
	free(transfer->path);
}

static struct transfer *begin(struct control_call *call, const struct call_kind *kind,
			      const struct guest_path *path, struct vfs_node *node, int fd)
{
	struct transfer *transfer = call->data = NEW(struct transfer);
	*transfer = (struct transfer){.path = xstrdup(path->text), .node = vfs_ref(node), .fd = fd};
	call->kind = kind;
	return transfer;
}

static void send_contents(struct control_call *call)
{
	struct transfer *transfer = call->data;
	char *chunk = call->server->chunk;
	size_t size = MIN(call_room(call), transfer->end - transfer->offset);
	int count = size ? or_errno(pread(transfer->fd, chunk, size, (off_t)transfer->offset)) : 0;
	if (count < 0) {
		guest_path_fail(call, transfer->path, count);
		return;
	}
	transfer->offset += count;
	if (count)
		call_send_output(call, TRAPBOX__OUTPUT__STREAM__STDOUT, chunk, count);
	if (transfer->offset == transfer->end || (size && !count))
		call_done(call);
	else
		call_await_room(call);
}

static void end_when_left(struct control_call *call, const Trapbox__Request *request UNUSED)
{
	call_done(call);
}

/* An Empty that is not the last response says that it has been passed. */
static bool pass_descriptor(struct control_call *call, const struct transfer *transfer)
{
	static const struct call_kind kind = {.on_request = end_when_left, .release = release};
	const int socket = call->connection->descriptors;
	if (socket <= 0 || transfer->end < PASSED_FILE_BYTES ||
	    send_fds(socket, (struct iovec){"", 1}, &transfer->fd, 1))
		return false;
	call->kind = &kind;
	call_send(call, RESPONSE(DONE, done, EMPTY));
	return true;
}

int handle_read_file(struct control_call *call, const Trapbox__Request *request)
{
	static const struct call_kind kind = {.on_room = send_contents, .release = release};
	const Trapbox__ReadFile *asked = request->read_file;
	struct sandbox *sandbox = call->server->sandbox;
	struct guest_path path;
	struct vfs_node *node;
	struct vfs_opened opened = {.fd = -1};
	Trapbox__FileInfo info;
	char target[PATH_MAX];
	int err = ASK_HOOKS(write_back, sandbox) ?: guest_path_begin(&path, call->server, asked->path);
	err = err
		      ?: guest_path_report(&path, vfs_walk(&path.walk, path.text, true, &node)
							  ?: describe_node(node, &path.user, &info, target));
	err = err ?: guest_path_may_open(&path, node, O_RDONLY) ?: guest_path_report(&path, vfs_open(node, O_RDONLY, &opened));
	if (err)
		return err;
	struct transfer *transfer = begin(call, &kind, &path, node, opened.fd);
	/* A file of /proc has a size only once it is open. */
	struct stat st;
	if (fstat(opened.fd, &st))
		return guest_path_report(&path, -errno);
	info.size = st.st_size;
	transfer->offset = MIN(asked->offset, info.size);
	transfer->end = transfer->offset + MIN(asked->length ?: UINT64_MAX, info.size - transfer->offset);
	call_set_window(call, asked->window);
	call_send(call, RESPONSE(FILE, file, &info));
	if (!pass_descriptor(call, transfer))
		send_contents(call);
	return 0;
}

struct listing_batch {
	Trapbox__FileInfo entries[ENTRIES_PER_LISTING], *list[ENTRIES_PER_LISTING];
	size_t count;
	struct strings targets;
};

/* A name that has gone meanwhile is left out. */
static int add_entry(struct listing_batch *batch, struct vfs_node *folder, const char *name,
		     const struct vfs_user *user)
{
	Trapbox__FileInfo *info = &batch->entries[batch->count];
	struct vfs_node *node;
	char target[PATH_MAX];
	const int err = vfs_lookup(folder, name, &node) ?: describe_node(node, user, info, target);
	if (err)
		return err == -ENOENT || err == -ESRCH ? 0 : err;
	strings_add(&batch->targets, target);
	info->name = bytes_of_text(name);
	info->link_target = bytes_of_text(batch->targets.items[batch->count]);
	batch->list[batch->count++] = info;
	return 0;
}

static void send_entries(struct control_call *call)
{
	struct transfer *transfer = call->data;
	struct sandbox *sandbox = call->server->sandbox;
	const struct vfs_user user = guest_user(sandbox);
	struct listing_batch batch = {0};
	vfs_tidy(&sandbox->vfs);
	int err = 0;
	while (!err && batch.count < ENTRIES_PER_LISTING && transfer->offset < transfer->names.count)
		err = add_entry(&batch, transfer->node, transfer->names.items[transfer->offset++], &user);
	Trapbox__Response *response = RESPONSE(
		LISTING, listing, MESSAGE(Listing, listing, .n_entries = batch.count, .entries = batch.list));
	if (err) {
		guest_path_fail(call, transfer->path, err);
	} else if (transfer->offset == transfer->names.count) {
		call_finish(call, response);
	} else {
		call_send(call, response);
		call_await_room(call);
	}
	strings_free(&batch.targets);
}

int handle_list(struct control_call *call, const Trapbox__Request *request)
{
	static const struct call_kind kind = {.on_room = send_entries, .release = release};
	struct guest_path path;
	int err = guest_path_begin(&path, call->server, request->list->path);
	if (err)
		return err;
	struct vfs_node *folder;
	AUTO_STRINGS struct strings names = {0};
	err = vfs_walk(&path.walk, path.text, !request->list->no_follow, &folder);
	err = err ?: vfs_is_dir(folder) ? vfs_permission(folder, &path.user, R_OK | X_OK) : -ENOTDIR;
	err = err ?: vfs_list_names(folder, &names);
	if (err)
		return guest_path_report(&path, err);
	strings_sort(&names);
	begin(call, &kind, &path, folder, -1)->names = names;
	names = (struct strings){0};
	send_entries(call);
	return 0;
}
