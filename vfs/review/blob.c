#include "vfs/review/blob.h"

int blob_of_side(const struct patch_side *side, struct blob *blob)
{
	*blob = (struct blob){.fd = -1};
	if (S_ISLNK(side->mode))
		*blob = (struct blob){S_IFLNK, strlen(side->link_target), -1, side->link_target};
	if (!S_ISREG(side->mode))
		return 0;
	struct stat st;
	int err = or_errno(fstat(side->fd, &st));
	if (!err)
		*blob = (struct blob){S_IFREG | (side->mode & S_IXUSR ? 0755 : 0644), st.st_size, side->fd,
				      NULL};
	return err;
}

int blob_read(const struct blob *blob, uint64_t offset, void *bytes, size_t size)
{
	if (blob->link_target) {
		memcpy(bytes, blob->link_target + offset, size);
		return 0;
	}
	for (size_t done = 0; done < size;) {
		int got =
			or_errno(pread(blob->fd, (char *)bytes + done, size - done, (off_t)(offset + done)));
		if (got <= 0)
			return got ?: -EAGAIN;
		done += got;
	}
	return 0;
}

int blob_load(const struct blob *blob, struct buffer *out)
{
	size_t size = blob->size;
	int err = blob_read(blob, 0, buffer_reserve(out, size), size);
	buffer_set_length(out, out->length + (err ? 0 : size));
	return err;
}

int blobs_compare(const struct blob *a, const struct blob *b, bool *same_bytes)
{
	AUTO_FREE char *chunks = xresize(NULL, 2, BLOB_CHUNK_BYTES);
	*same_bytes = a->size == b->size;
	for (uint64_t offset = 0; *same_bytes && offset < a->size; offset += BLOB_CHUNK_BYTES) {
		size_t size = MIN(a->size - offset, BLOB_CHUNK_BYTES);
		int err = blob_read(a, offset, chunks, size) ?: blob_read(b, offset, chunks + size, size);
		if (err)
			return err;
		*same_bytes = memcmp(chunks, chunks + size, size) == 0;
	}
	return 0;
}
