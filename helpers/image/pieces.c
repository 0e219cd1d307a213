#include "helpers/image/pieces.h"

#include <sys/xattr.h>

#include "base/clock.h"

FILE *stream_of(int fd, const char *mode)
{
	FILE *stream = fd < 0 ? NULL : fdopen(fd, mode);
	if (fd < 0)
		errno = -fd;
	else if (!stream)
		close_fd(&fd);
	return stream;
}

/* The stream remembers an error. */
void piece_write(FILE *out, struct piece_heading heading, const void *bytes, size_t size)
{
	heading.length = size;
	(void)fwrite_unlocked(&heading, sizeof(heading), 1, out);
	(void)fwrite_unlocked(bytes, 1, size, out);
}

static bool is_sound_entry(const struct piece_heading *heading)
{
	const mode_t mode = heading->mode;
	const bool has_type = S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode) ||
			      S_ISCHR(mode) || S_ISBLK(mode);
	return (has_type || heading->kind == PIECE_HARD_LINK) && !(mode & ~(S_IFMT | ALLPERMS)) &&
	       heading->uid != UINT32_MAX && heading->gid != UINT32_MAX &&
	       heading->nanoseconds < NS_PER_SECOND;
}

int piece_read(FILE *in, struct piece *piece)
{
	const struct piece_heading *heading = &piece->heading;
	buffer_set_length(&piece->bytes, 0);
	if (fread_unlocked(&piece->heading, sizeof(*heading), 1, in) != 1 || heading->kind > PIECE_FAILURE ||
	    heading->length > MAX_PIECE_BYTES || heading->size > INT64_MAX ||
	    fread_unlocked(buffer_reserve(&piece->bytes, heading->length), 1, heading->length, in) !=
		    heading->length)
		return -EBADMSG;
	buffer_set_length(&piece->bytes, heading->length);
	if (heading->kind > PIECE_HARD_LINK)
		return 0;
	const char *end = piece->bytes.data + heading->length;
	piece->path = piece->bytes.data;
	piece->target = piece->path + strlen(piece->path) + 1;
	if (piece->target >= end)
		return -EBADMSG;
	piece->xattrs = piece->target + strlen(piece->target) + 1;
	piece->xattr_bytes = end - piece->xattrs;
	return piece->xattrs <= end && strlen(piece->path) < PATH_MAX && strlen(piece->target) < PATH_MAX &&
			       is_sound_entry(heading)
		       ? 0
		       : -EBADMSG;
}

int set_recorded_xattrs(int fd, const char *xattrs, size_t size)
{
	for (size_t at = 0; at < size;) {
		const char *name = xattrs + at;
		uint32_t length;
		at += strnlen(name, size - at) + 1 + sizeof(length);
		if (at > size || !starts_with(name, "user."))
			return -EBADMSG;
		memcpy(&length, xattrs + at - sizeof(length), sizeof(length));
		const int err =
			length > size - at ? -EBADMSG : or_errno(fsetxattr(fd, name, xattrs + at, length, 0));
		if (err)
			return err;
		at += length;
	}
	return 0;
}
