/* Copying from the host. A link is copied as a link: a guest may have made it, in a mount that it can write.
 */
#include "base/helper.h"
#include "base/message.h"
#include "supervisor/client/copy.h"

/* With nothing to wait for, so that a FIFO that takes a file's place cannot hold us. */
#define READ_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

struct source {
	int folder;
	const char *name, *host_path, *guest_path;
	mode_t mode; /* in place of a file's own */
	bool makes_parents;
};

static int await_room(struct client *client, size_t *room)
{
	int err = 0;
	while (!err && *room < CHUNK_BYTES) {
		err = client_receive(client) ?: client_expect(client, TRAPBOX__RESPONSE__BODY_CREDIT);
		*room += err ? 0 : client->response->credit->bytes;
	}
	return err;
}

static int send_contents(struct client *client, int fd, const struct source *source, mode_t mode)
{
	struct stat st;
	const bool is_passed = client->descriptors > 0 && fstat(fd, &st) == 0 &&
			       st.st_size >= PASSED_FILE_BYTES &&
			       send_fds(client->descriptors, (struct iovec){"", 1}, &fd, 1) == 0;
	Trapbox__Request *request =
		REQUEST(WRITE_FILE, write_file,
			MESSAGE(WriteFile, write_file, .path = bytes_of_text(source->guest_path),
				.mode = (source->mode ?: mode) & ACCESSPERMS,
				.parents = source->makes_parents, .has_descriptor = is_passed));
	if (is_passed)
		return client_call(client, request, TRAPBOX__RESPONSE__BODY_DONE);
	int err = client_begin(client, request);
	AUTO_FREE uint8_t *chunk = xresize(NULL, CHUNK_BYTES, 1);
	size_t room = client->input_window;
	for (int count = 1; !err && count; room -= count) {
		count = or_errno(read(fd, chunk, CHUNK_BYTES));
		if (count < 0)
			return report_errno(count, "%s", source->host_path);
		err = await_room(client, &room)
			      ?: client_send(client, REQUEST(INPUT, input,
							     MESSAGE(Input, input, .data = {count, chunk},
								     .end = !count)));
	}
	while (!err && !(err = client_receive(client)) && !client->response->last)
		;
	return err;
}

static int send_link(struct client *client, const struct source *source)
{
	char target[PATH_MAX];
	int err = read_link_at(source->folder, source->name, target);
	if (err)
		return report_errno(err, "%s", source->host_path);
	const ProtobufCBinaryData path = bytes_of_text(source->guest_path);
	Trapbox__Request *make =
		REQUEST(MAKE_LINK, make_link,
			MESSAGE(MakeLink, make_link, .path = path, .target = bytes_of_text(target)));
	err = client_try_call(client, make, TRAPBOX__RESPONSE__BODY_DONE, -EEXIST);
	if (err != -EEXIST)
		return err;
	return client_call(client, REQUEST(REMOVE, remove, MESSAGE(Remove, remove, .path = path)),
			   TRAPBOX__RESPONSE__BODY_DONE)
		       ?: client_call(client, make, TRAPBOX__RESPONSE__BODY_DONE);
}

static int send_entry(struct client *client, const struct source *source);

static int send_folder(struct client *client, int fd, const struct source *source, mode_t mode)
{
	AUTO_STRINGS struct strings names = {0};
	int err = list_folder(fd, &names);
	if (err)
		return report_errno(err, "%s", source->host_path);
	strings_sort(&names);
	err = client_call(client,
			  REQUEST(MAKE_FOLDER, make_folder,
				  MESSAGE(MakeFolder, make_folder, .path = bytes_of_text(source->guest_path),
					  .mode = (mode & ACCESSPERMS) | S_IRWXU, .parents = true)),
			  TRAPBOX__RESPONSE__BODY_DONE);
	for (size_t i = 0; !err && i < names.count; i++) {
		AUTO_FREE char *host_path = path_join(source->host_path, names.items[i]);
		AUTO_FREE char *guest_path = path_join(source->guest_path, names.items[i]);
		err = send_entry(client,
				 &(struct source){fd, names.items[i], host_path, .guest_path = guest_path});
	}
	return err;
}

/* The recursion ends where the guest's path gets too long. */
static int send_entry(struct client *client, const struct source *source)
{
	struct stat st;
	if (fstatat(source->folder, source->name, &st, AT_SYMLINK_NOFOLLOW))
		return report_errno(errno, "%s", source->host_path);
	if (S_ISLNK(st.st_mode))
		return send_link(client, source);
	if (!S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode)) {
		notice("left out %s: not a file, a folder or a link", source->host_path);
		return 0;
	}
	AUTO_CLOSE int fd = or_errno(openat(source->folder, source->name, READ_FLAGS));
	if (fd < 0)
		return report_errno(fd, "%s", source->host_path);
	return S_ISDIR(st.st_mode) ? send_folder(client, fd, source, st.st_mode)
				   : send_contents(client, fd, source, st.st_mode);
}

int copy_in(struct client *client, const char *host_path, const char *guest_path, mode_t mode,
	    bool makes_parents)
{
	if (streq(host_path, COPY_STREAM))
		return send_contents(client, STDIN_FILENO,
				     &(struct source){.host_path = "stdin", .guest_path = guest_path}, 0);
	AUTO_FREE char *above = path_parent(host_path);
	AUTO_CLOSE int folder = host_folder_open(AT_FDCWD, above);
	if (folder < 0)
		return report_errno(folder, "%s", above);
	const char *name = *path_last_name(host_path) ? path_last_name(host_path) : ".";
	return send_entry(client, &(struct source){folder, name, host_path, guest_path, mode, makes_parents});
}
