/*
 * The WriteFile request. One that fails leaves what was there, unless it appends: a new file is removed, and
 * new contents for an old one wait in a draft until they have all come. They then go into the same file, so
 * that its other names, its attributes and the descriptors that guests have of it are as after a `>`.
 */
#include <sys/sendfile.h>

#include "base/helper.h"
#include "base/message.h"
#include "emulation/files/open.h"
#include "emulation/limits/stall.h"
#include "emulation/limits/usage.h"
#include "supervisor/control/guest_paths.h"
#include "supervisor/control/handlers.h"
#include "vfs/core/quota.h"

/* Of a file that was passed, in one turn of the loop. */
#define STEP_BYTES (4 << 20)

struct upload {
	char *path;
	mode_t mode;
	struct vfs_node *node; /* counted, so that the quota and the store see the file as in use */
	int fd;
	bool is_unfinished; /* `node` is new, and does not have all of its contents */
	bool has_draft;     /* `fd` is that, and not the node's */
	struct quota_draft draft;
	int source; /* if above 0: the contents come from this, and not as Input */
	uint64_t source_left;
};

static void close_upload(struct sandbox *sandbox, struct upload *upload)
{
	struct vfs_node *node = upload->node;
	close_fd(&upload->fd);
	quota_draft_end(&sandbox->vfs, &upload->draft);
	if (node && upload->is_unfinished && !node->detached) {
		struct vfs_parent parent = {.dir = node->parent};
		const struct vfs_user user = guest_user(sandbox);
		memcpy(parent.name, node->name, strlen(node->name) + 1);
		vfs_unlink(&parent, &user);
	}
	vfs_unref(node);
}

static void release(struct control_call *call)
{
	AUTO_FREE struct upload *upload = call->data;
	close_upload(call->server->sandbox, upload);
	if (upload->source > 0)
		close(upload->source);
	free(upload->path);
}

/* Gives NULL for a name that is free. */
static int find_target(struct sandbox *sandbox, struct guest_path *path, struct vfs_parent *parent,
		       struct vfs_node **node)
{
	int err = vfs_walk_to_create(&path->walk, path->text, true, parent, node);
	if (err || !*node)
		return guest_path_report(path, err);
	if (vfs_type(*node) == S_IFREG && program_is_running(sandbox, *node))
		return guest_path_report(path, -ETXTBSY);
	return guest_path_may_open(path, *node, O_WRONLY);
}

static int create(struct guest_path *path, const struct vfs_parent *parent, int flags, struct upload *upload)
{
	struct vfs_node *node;
	struct vfs_opened opened;
	const struct vfs_new file = {.mode = S_IFREG | upload->mode, .open_flags = flags};
	int err = vfs_create(parent, &path->user, file, &node, &opened);
	if (err)
		return err;
	upload->node = vfs_ref(node);
	upload->fd = opened.fd;
	upload->is_unfinished = true;
	return 0;
}

static int open_existing(struct vfs_node *node, int flags, struct upload *upload)
{
	struct vfs_opened opened;
	int err = vfs_open(node, flags, &opened);
	if (!err) {
		upload->node = vfs_ref(node);
		upload->fd = opened.fd;
	}
	return err;
}

static int open_draft(struct vfs *vfs, struct vfs_node *node, struct upload *upload)
{
	const char *const name = "upload";
	upload->fd = or_errno(openat(vfs->run_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
	if (upload->fd < 0)
		return upload->fd;
	unlinkat(vfs->run_fd, name, 0);
	upload->has_draft = true;
	quota_draft_begin(node, &upload->draft);
	return 0;
}

/* Finds out, before the old contents go, whether the file system that they are on has room for the new. */
static int check_host_has_room(struct vfs_node *node, int draft, off_t size)
{
	struct vfs_opened own = {.fd = -1};
	int err = node->mount->store ? 0 : vfs_open(node, O_WRONLY, &own);
	AUTO_CLOSE int fd = own.fd;
	if (err || !size)
		return err;
	err = or_errno(fallocate(fd < 0 ? draft : fd, FALLOC_FL_KEEP_SIZE, fd < 0 ? size : 0, size));
	err = err == -ENOSPC || err == -EDQUOT || err == -EFBIG ? err : 0;
	return err ?: or_errno(ftruncate(draft, size));
}

/* The path is walked again, since a guest may have put another file there. */
static int copy_draft(struct control_server *server, struct upload *upload, struct upload *target)
{
	struct sandbox *sandbox = server->sandbox;
	struct guest_path path;
	struct vfs_parent parent;
	struct vfs_node *node;
	const off_t size = lseek(upload->fd, 0, SEEK_CUR);
	quota_draft_end(&sandbox->vfs, &upload->draft);
	int err = guest_path_begin(&path, server, bytes_of_text(upload->path))
			  ?: find_target(sandbox, &path, &parent, &node);
	if (err)
		return err;
	const uint64_t freed = node ? quota_bytes_of(node) : 0;
	err = (uint64_t)size > freed ? limits_admit_growth(sandbox, node ?: parent.dir, size - freed) : 0;
	if (!err && node)
		err = check_host_has_room(node, upload->fd, size)
			      ?: open_existing(node, O_WRONLY | O_TRUNC, target);
	else if (!err)
		err = create(&path, &parent, O_WRONLY, target);
	return err ?: copy_contents(upload->fd, target->fd);
}

static int replace_contents(struct control_server *server, struct upload *upload)
{
	AUTO_STRINGS struct strings unsaid = {0};
	MESSAGES_TO(&unsaid);
	struct upload target = {.mode = upload->mode, .fd = -1};
	int err = stall_guard_begin(server->sandbox);
	if (err)
		return err;
	vfs_tidy(&server->sandbox->vfs);
	current_request.caller = 0;
	err = copy_draft(server, upload, &target);
	stall_guard_end();
	target.is_unfinished &= err != 0;
	close_upload(server->sandbox, &target);
	return err;
}

static int admit(struct sandbox *sandbox, struct upload *upload, size_t size)
{
	return upload->has_draft ? quota_draft_grow(&sandbox->vfs, &upload->draft, size)
				 : limits_admit_growth(sandbox, upload->node, size);
}

/* After each piece. Gives whether the call goes on. */
static bool note_progress(struct control_call *call, int err, bool is_whole)
{
	struct upload *upload = call->data;
	if (!err && is_whole && upload->has_draft)
		err = replace_contents(call->server, upload);
	CALL_HOOKS(file_truncated, call->server->sandbox);
	upload->is_unfinished &= err || !is_whole;
	if (err)
		guest_path_fail(call, upload->path, err);
	else if (is_whole)
		call_done(call);
	return !err && !is_whole;
}

static void take_input(struct control_call *call)
{
	struct upload *upload = call->data;
	const ProtobufCBinaryData input = call_input(call);
	const int err = input.len ? admit(call->server->sandbox, upload, input.len)
					    ?: write_all(upload->fd, input.data, input.len)
				  : 0;
	call_use_input(call, input.len);
	note_progress(call, err, call->input_has_ended);
}

static void take_from_source(struct control_call *call)
{
	struct upload *upload = call->data;
	const size_t size = MIN(upload->source_left, STEP_BYTES);
	const int count = admit(call->server->sandbox, upload, size)
				  ?: or_errno(sendfile(upload->fd, upload->source, NULL, size));
	upload->source_left -= MAX(count, 0);
	if (note_progress(call, MIN(count, 0), !count || !upload->source_left))
		call_await_room(call);
}

static int receive_source(struct control_call *call)
{
	struct upload *upload = call->data;
	int count = 1;
	struct stat st;
	if (receive_fds(call->connection->descriptors, (struct iovec){&(char){0}, 1}, &upload->source,
			&count) != 1 ||
	    count != 1 || fstat(upload->source, &st))
		return report_error("no descriptor has come for the file");
	upload->source_left = st.st_size;
	call_await_room(call);
	return 0;
}

static int begin_upload(struct sandbox *sandbox, struct guest_path *path, bool appends, struct upload *upload)
{
	const int flags = O_WRONLY | (appends ? O_APPEND : 0);
	struct vfs_parent parent;
	struct vfs_node *node;
	int err = find_target(sandbox, path, &parent, &node);
	if (err)
		return err;
	/* What is neither stored nor the host's, as in /proc, has nothing to lose. */
	if (node && (appends || !(node->mount->store || node->mount->host)))
		return guest_path_report(path, open_existing(node, flags, upload));
	err = node ? open_draft(&sandbox->vfs, node, upload) : create(path, &parent, flags, upload);
	/* Others may be appending too. */
	upload->is_unfinished &= !appends;
	return guest_path_report(path, err);
}

int handle_write_file(struct control_call *call, const Trapbox__Request *request)
{
	static const struct call_kind kind = {take_input, take_from_source, .release = release};
	const Trapbox__WriteFile *asked = request->write_file;
	struct guest_path path;
	struct upload upload = {.mode = (asked->mode ?: 0644) & ALLPERMS, .fd = -1};
	if (asked->has_descriptor && call->connection->descriptors <= 0)
		return report_error("no descriptor can be passed on this connection");
	int err = guest_path_begin(&path, call->server, asked->path);
	err = err ?: asked->parents ? guest_path_report(&path, guest_path_make_parents(&path)) : 0;
	err = err ?: begin_upload(call->server->sandbox, &path, asked->append, &upload);
	if (err)
		return err;
	upload.path = xstrdup(path.text);
	*(struct upload *)(call->data = NEW(struct upload)) = upload;
	call->kind = &kind;
	if (asked->has_descriptor)
		return receive_source(call);
	call->takes_input = true;
	if (asked->input)
		call_add_input(call, asked->input);
	return 0;
}
