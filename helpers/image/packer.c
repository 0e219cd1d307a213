#include "helpers/image/packer.h"

#include <archive.h>

#include "base/message.h"

#define CHUNK_BYTES (1 << 20)
/* Not every tool reads a sparse entry, so one is made only where that saves this much. */
#define LEAST_HOLE_BYTES (64 << 20)

static la_ssize_t write_out(struct archive *archive, void *context, const void *bytes, size_t size)
{
	struct packer *packer = context;
	sha256_update(&packer->hash, size, bytes);
	if (!size || gzwrite(packer->out, bytes, size) > 0)
		return (la_ssize_t)size;
	archive_set_error(archive, errno, "%s", strerror(errno));
	return -1;
}

static int report_failure(const struct packer *packer)
{
	return report_error("writing the archive: %s", archive_error_string(packer->archive) ?: "failed");
}

int packer_open(struct packer *packer, int fd, bool compresses)
{
	*packer = (struct packer){.archive = archive_write_new(),
				  gzdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), compresses ? "w2" : "wT")};
	sha256_init(&packer->hash);
	if (!packer->archive || !packer->out || gzbuffer(packer->out, CHUNK_BYTES))
		return report_errno(errno, "writing the archive");
	archive_write_set_format_pax_restricted(packer->archive);
	archive_write_set_format_option(packer->archive, "pax", "xattrheader", "SCHILY");
	archive_write_set_bytes_per_block(packer->archive, 0);
	return archive_write_open(packer->archive, packer, NULL, write_out, NULL) ? report_failure(packer)
										  : 0;
}

struct archive_entry *packer_entry(const char *path, mode_t mode)
{
	struct archive_entry *entry = archive_entry_new();
	if (!entry)
		out_of_memory();
	archive_entry_copy_pathname(entry, path);
	archive_entry_set_mode(entry, mode);
	archive_entry_set_size(entry, 0);
	return entry;
}

static void note_data(struct archive_entry *entry, int fd, off_t size)
{
	for (off_t start, end = 0;
	     (start = lseek(fd, end, SEEK_DATA)) >= 0 && (end = lseek(fd, start, SEEK_HOLE)) > start;)
		archive_entry_sparse_add_entry(entry, start, end - start);
	archive_entry_sparse_add_entry(entry, size, 0);
}

/* The writer wants to be given the holes too, but does not look at them. */
static int add_contents(struct packer *packer, int fd, off_t size, bool is_sparse, const char *path)
{
	AUTO_FREE char *chunk = xresize(NULL, MIN(size + 1, CHUNK_BYTES), 1);
	for (off_t offset = 0, data = 0; offset < size;) {
		const size_t wanted = MIN(size - offset, CHUNK_BYTES);
		if (is_sparse && data < offset && (data = lseek(fd, offset, SEEK_DATA)) < 0)
			data = size;
		const int count = data >= offset + (off_t)wanted ? (int)wanted
								 : or_errno(pread(fd, chunk, wanted, offset));
		if (count <= 0)
			return report_errno(count ?: ENODATA, "reading %s", path);
		if (archive_write_data(packer->archive, chunk, count) != count)
			return report_failure(packer);
		offset += count;
	}
	return 0;
}

int packer_add(struct packer *packer, struct archive_entry *entry, int fd, bool may_be_sparse)
{
	struct stat st = {0};
	int err = fd >= 0 && fstat(fd, &st) ? report_errno(errno, "%s", archive_entry_pathname(entry)) : 0;
	const bool is_sparse = may_be_sparse && st.st_size - st.st_blocks * S_BLKSIZE >= LEAST_HOLE_BYTES;
	archive_entry_set_size(entry, st.st_size);
	if (is_sparse)
		note_data(entry, fd, st.st_size);
	/* It warns of a name that the C locale cannot spell, and writes its bytes. */
	err = err
		      ?: archive_write_header(packer->archive, entry) < ARCHIVE_WARN
			 ? report_failure(packer)
			 : add_contents(packer, fd, st.st_size, is_sparse, archive_entry_pathname(entry));
	archive_entry_free(entry);
	return err;
}

int packer_finish(struct packer *packer, struct digest *plain)
{
	if (archive_write_close(packer->archive))
		return report_failure(packer);
	*plain = digest_finish(&packer->hash);
	return gzclose(TAKE(packer->out)) ? report_errno(errno, "writing the archive") : 0;
}

/* With no stream, an unfinished archive gets no end. archive_write_fail() would leak. */
void packer_free(struct packer *packer)
{
	gzclose(TAKE(packer->out));
	archive_write_free(TAKE(packer->archive));
}
