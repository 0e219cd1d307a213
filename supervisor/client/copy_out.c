/*
 * Writing a copy to the host. Every call names one entry of a folder that was reached without following a
 * link, and a file arrives by the rename of a finished draft, with no set-id bit and no owner of the guest's.
 */
#include <stdio.h>

#include "base/helper.h"
#include "base/message.h"
#include "supervisor/client/copy.h"

struct writer {
	struct client *client;
	const struct copy_plan *plan;
	int above_top;
	const struct planned_file *folder; /* of the last file, which the next is likely to share */
	int folder_fd;
	struct short_text draft;
	uint64_t room; /* for contents */
};

/* A guest can make a file of any length at no cost, so holes stay holes. */
static int write_sparsely(int fd, ProtobufCBinaryData data)
{
	if (!data.len || data.data[0] || memcmp(data.data, data.data + 1, data.len - 1) != 0)
		return write_all(fd, data.data, data.len);
	off_t end = lseek(fd, (off_t)data.len, SEEK_CUR);
	return end < 0 ? or_errno(-1) : or_errno(ftruncate(fd, end));
}

static int report_too_large(const char *guest_path)
{
	report_error("%s: the copy would be larger than its limit", guest_path);
	return -EFBIG;
}

/* The supervisor keeps the file for us until we leave the call. */
static int take_passed_file(struct client *client, const char *guest_path, int fd, const char *label,
			    uint64_t *room)
{
	AUTO_CLOSE int from = -1;
	int count = 1;
	struct stat st;
	if (receive_fds(client->descriptors, (struct iovec){&(char){0}, 1}, &from, &count) != 1 ||
	    count != 1 || fstat(from, &st) || !S_ISREG(st.st_mode))
		return report_errno(EPROTO, "sandbox %s", client->name);
	/* A guest may be making it longer meanwhile. */
	const int err = (uint64_t)st.st_size > *room ? 0 : copy_contents(from, fd) ?: or_errno(fstat(fd, &st));
	if (err)
		return report_errno(err, "%s", label);
	if ((uint64_t)st.st_size > *room)
		return report_too_large(guest_path);
	*room -= st.st_size;
	return client_send(client, REQUEST(LEAVE, leave, EMPTY));
}

static int receive_contents(struct client *client, const char *guest_path, int fd, const char *label,
			    uint64_t *room)
{
	int err = client_call(client,
			      REQUEST(READ_FILE, read_file,
				      MESSAGE(ReadFile, read_file, .path = bytes_of_text(guest_path))),
			      TRAPBOX__RESPONSE__BODY_FILE);
	while (!err && !(err = client_receive(client)) && !client->response->last) {
		if (client->response->body_case == TRAPBOX__RESPONSE__BODY_DONE && client->descriptors > 0)
			err = take_passed_file(client, guest_path, fd, label, room);
		if (client->response->body_case != TRAPBOX__RESPONSE__BODY_OUTPUT)
			continue;
		const ProtobufCBinaryData data = client->response->output->data;
		if (data.len > *room)
			return report_too_large(guest_path);
		*room -= data.len;
		err = fd == STDOUT_FILENO ? write_all(fd, data.data, data.len) : write_sparsely(fd, data);
		if (err)
			report_errno(err, "%s", label);
	}
	return err;
}

static int enter_folder_of(struct writer *writer, const struct planned_file *file)
{
	if (writer->folder_fd >= 0 && writer->folder == file->folder)
		return 0;
	close_fd(&writer->folder_fd);
	writer->folder = file->folder;
	const char *top = writer->plan->files->path;
	const char *below = file->folder ? file->folder->path + (path_last_name(top) - top) : "";
	writer->folder_fd = host_folder_open(writer->above_top, below);
	return MIN(writer->folder_fd, 0);
}

static int make_folder(const struct writer *writer, const char *name, mode_t mode)
{
	int err = or_errno(mkdirat(writer->folder_fd, name, (mode & ACCESSPERMS) | S_IRWXU));
	AUTO_CLOSE int fd =
		err == -EEXIST ? or_errno(openat(writer->folder_fd, name, HOST_FOLDER_FLAGS)) : -1;
	return err == -EEXIST ? MIN(fd, 0) : err;
}

/* With no name where the file system allows, so that an interrupted copy leaves nothing. */
static int draft_file(struct writer *writer, const struct planned_file *file)
{
	const mode_t mode = file->mode & ACCESSPERMS;
	AUTO_CLOSE int fd = openat(writer->folder_fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
	bool has_name = fd < 0;
	if (has_name)
		fd = or_errno(openat(writer->folder_fd, writer->draft.text,
				     O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode));
	if (fd < 0)
		return report_errno(fd, "%s", file->path);
	AUTO_FREE char *guest_path = copy_plan_guest_path(writer->plan, file);
	int err = receive_contents(writer->client, guest_path, fd, file->path, &writer->room);
	if (!err && !has_name &&
	    linkat(AT_FDCWD, fd_path(fd).text, writer->folder_fd, writer->draft.text, AT_SYMLINK_FOLLOW))
		return report_errno(errno, "%s", file->path);
	return err;
}

static int write_one(struct writer *writer, const struct planned_file *file)
{
	const char *name = *path_last_name(file->path) ? path_last_name(file->path) : ".";
	int err = enter_folder_of(writer, file);
	if (!err && S_ISDIR(file->mode))
		err = make_folder(writer, name, file->mode);
	else if (!err && S_ISLNK(file->mode))
		err = or_errno(symlinkat(file->link_target, writer->folder_fd, writer->draft.text));
	if (err || S_ISDIR(file->mode))
		return err ? report_errno(err, "%s", file->path) : 0;
	err = S_ISLNK(file->mode) ? 0 : draft_file(writer, file);
	if (!err && renameat(writer->folder_fd, writer->draft.text, writer->folder_fd, name))
		err = report_errno(errno, "%s", file->path);
	if (err)
		unlinkat(writer->folder_fd, writer->draft.text, 0);
	return err;
}

int copy_out(struct client *client, const char *guest_path, const char *host_path, struct copy_terms *terms)
{
	uint64_t room = terms->max_bytes ?: UINT64_MAX;
	if (streq(host_path, COPY_STREAM))
		return receive_contents(client, guest_path, STDOUT_FILENO, "stdout", &room);
	CLEANUP(copy_plan_free) struct copy_plan plan = {0};
	AUTO_STRINGS struct strings allowed = {0};
	int err = host_paths_resolve_loosely(terms->allowed_risks, &allowed)
			  ?: copy_plan_make(&plan, client, guest_path, host_path);
	if (err || plan.content_bytes > room)
		return err ?: report_too_large(guest_path);
	if (terms->mode && !S_ISREG(plan.files->mode))
		return report_errno(S_ISDIR(plan.files->mode) ? EISDIR : EINVAL, "%s", guest_path);
	if (terms->mode)
		plan.files->mode = S_IFREG | (terms->mode & ACCESSPERMS);
	err = copy_plan_judge(&plan, &allowed);
	terms->was_refused = err;
	if (err)
		return err;
	AUTO_FREE char *above = path_parent(host_path);
	AUTO_CLOSE int above_top = host_folder_open(AT_FDCWD, above);
	if (above_top < 0)
		return report_errno(above_top, "%s", above);
	struct writer writer = {client,
				&plan,
				above_top,
				.folder_fd = -1,
				.draft = short_printf(".trapbox-cp-%d", getpid()),
				.room = room};
	for (const struct planned_file *file = plan.files; file && !err; file = file->hh.next)
		err = write_one(&writer, file);
	close_fd(&writer.folder_fd);
	return err;
}
