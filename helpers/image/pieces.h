/*
 * A layer as a row of pieces. That is how the unpacker hands one over, and with the data left out it is also
 * the layer's index in the cache. The reader trusts none of it.
 */
#pragma once

#include <stdio.h>

#include "helpers/image/bounds.h"
#include "helpers/image/digest.h"

#define INDEX_FIRST_LINE "trapbox layer 1\n"
#define MAX_PIECE_BYTES (512 << 10)

enum piece_kind {
	PIECE_ENTRY, /* the path, the link's target, and each attribute's name, each with a NUL; see `xattrs`
		      */
	PIECE_HARD_LINK, /* the same */
	PIECE_DATA,      /* of the last entry, at the offset in `size` */
	PIECE_END,       /* the digest of the plain tar, whose size is in `size` */
	PIECE_FAILURE,   /* why the archive cannot be read */
};

struct piece_heading {
	uint32_t kind, length; /* of what follows */
	uint32_t mode, uid, gid, nanoseconds;
	int64_t seconds;
	uint64_t size, device;
};

struct piece {
	struct piece_heading heading;
	struct buffer bytes;
	/* Of an entry, these point into `bytes`. An attribute is a name, a NUL, a 32-bit size and the value.
	 */
	const char *path, *target, *xattrs;
	size_t xattr_bytes;
};

static inline void piece_free(struct piece *piece)
{
	buffer_free(&piece->bytes);
}

static inline void close_stream(FILE **stream)
{
	if (*stream)
		(void)fclose(*stream);
}

#define AUTO_STREAM CLEANUP(close_stream)
/* Takes over `fd`, which may be an error. With NULL, errno says why. */
FILE *stream_of(int fd, const char *mode);

void piece_write(FILE *out, struct piece_heading heading, const void *bytes, size_t size);
/* EBADMSG for one that is malformed, or cut off. */
int piece_read(FILE *in, struct piece *piece);
/* Puts such attributes on a file. A file system that has none is an error. */
int set_recorded_xattrs(int fd, const char *xattrs, size_t size);
