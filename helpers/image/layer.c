#include "helpers/image/layer.h"

#include <sys/resource.h>
#include <sys/statvfs.h>

#include "base/message.h"
#include "base/outcome.h"
#include "helpers/image/unpacker.h"

#define PIPE_BYTES (1 << 20)
#define STREAM_BYTES (64 << 10)
#define UNPACKER_MEMORY_BYTES (1 << 30)
/* Zeros are written as a hole from this many on. */
#define LEAST_HOLE_BYTES (32 << 10)
/* The disk is looked at each time that this much has been written. */
#define DISK_STEP_BYTES (16 << 20)

struct storing {
	const struct unpack_order *order;
	FILE *index;
	int files, file; /* the second is the last entry's, if that is regular */
	struct piece_heading entry;
	uint64_t count, end_of_data, own_bytes, unchecked_bytes;
};

static bool draw(int64_t *allowance, uint64_t amount)
{
	return __atomic_sub_fetch(allowance, (int64_t)amount, __ATOMIC_RELAXED) >= 0;
}

static void fill_times(const struct piece_heading *entry, struct timespec times[2])
{
	times[0] = times[1] = (struct timespec){entry->seconds, entry->nanoseconds};
}

static int finish_file(struct storing *storing)
{
	AUTO_CLOSE int fd = take_fd(&storing->file);
	struct timespec times[2];
	fill_times(&storing->entry, times);
	if (fd >= 0 && storing->end_of_data != storing->entry.size &&
	    ftruncate(fd, (off_t)storing->entry.size))
		return or_errno(-1);
	return fd < 0 ? 0 : or_errno(futimens(fd, times));
}

/* Only a writer may set attributes. No mode here lets in anyone but the user. */
static int make_regular(struct storing *storing, const struct piece *piece, const char *name)
{
	const mode_t mode = S_IRUSR | (piece->heading.mode & (S_IXUSR | S_IXGRP | S_IXOTH) ? S_IXUSR : 0);
	storing->end_of_data = 0;
	storing->file = or_errno(openat(storing->files, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
					mode | (piece->xattr_bytes ? S_IWUSR : 0)));
	if (storing->file < 0 || !piece->xattr_bytes)
		return MIN(storing->file, 0);
	return set_recorded_xattrs(storing->file, piece->xattrs, piece->xattr_bytes)
		       ?: or_errno(fchmod(storing->file, mode));
}

static int make_file(struct storing *storing, const struct piece *piece)
{
	const struct short_text name = decimal(storing->count++);
	const mode_t mode = piece->heading.mode;
	storing->entry = piece->heading;
	if (piece->heading.kind == PIECE_HARD_LINK || S_ISDIR(mode))
		return 0;
	if (S_ISREG(mode))
		return make_regular(storing, piece, name.text);
	struct timespec times[2];
	fill_times(&piece->heading, times);
	return or_errno(S_ISLNK(mode) ? symlinkat(piece->target, storing->files, name.text)
				      : mkfifoat(storing->files, name.text, S_IRUSR))
		       ?: or_errno(utimensat(storing->files, name.text, times, AT_SYMLINK_NOFOLLOW));
}

static int take_entry(struct storing *storing, const struct piece *piece)
{
	const char *label = storing->order->label;
	if (!draw(&storing->order->allowance->entries, 1))
		return report_error("%s: the image has more than the limit of %d entries", label,
				    MAX_ENTRIES);
	if (!draw(&storing->order->allowance->name_bytes, piece->bytes.length))
		return report_error("%s: the image's names and attributes are over the limit of %d MiB",
				    label, MAX_NAME_BYTES >> 20);
	if (S_ISLNK(piece->heading.mode) && piece->heading.kind == PIECE_ENTRY && !*piece->target)
		return report_error("%s: %.200s is a link to nothing", label, piece->path);
	piece_write(storing->index, piece->heading, piece->bytes.data, piece->bytes.length);
	const int err = make_file(storing, piece);
	return err ? report_errno(err, "%s: storing %.200s", label, piece->path) : 0;
}

/* A disk that is quite full would hurt the user's other programs. */
static int check_disk(struct storing *storing, size_t size)
{
	struct statvfs disk;
	storing->unchecked_bytes += size;
	if (storing->unchecked_bytes < DISK_STEP_BYTES)
		return 0;
	storing->unchecked_bytes = 0;
	return fstatvfs(storing->files, &disk) == 0 && disk.f_blocks &&
			       disk.f_bavail * disk.f_frsize < 4ULL * DISK_STEP_BYTES
		       ? -ENOSPC
		       : 0;
}

static int take_data(struct storing *storing, const struct piece *piece)
{
	const struct buffer *data = &piece->bytes;
	const uint64_t offset = piece->heading.size, own = MIN(storing->own_bytes, data->length);
	const char *label = storing->order->label;
	if (storing->file < 0 || offset + data->length > storing->entry.size)
		return report_error("%s: it has data outside of any file", label);
	storing->own_bytes -= own;
	if (!draw(&storing->order->allowance->spare_bytes, data->length - own))
		return report_error("%s: the image unpacks to more than its size allows; if you trust it, "
				    "raise " SPARE_BYTES_VARIABLE,
				    label);
	if (data->length >= LEAST_HOLE_BYTES && !*data->data &&
	    memcmp(data->data, data->data + 1, data->length - 1) == 0)
		return 0;
	int err = check_disk(storing, data->length);
	if (!err && offset != storing->end_of_data && lseek(storing->file, (off_t)offset, SEEK_SET) < 0)
		err = or_errno(-1);
	err = err ?: write_all(storing->file, data->data, data->length);
	storing->end_of_data = offset + data->length;
	return err ? report_errno(err, "%s: storing a file", label) : 0;
}

static int take_pieces(struct storing *storing, FILE *pieces)
{
	const char *label = storing->order->label;
	CLEANUP(piece_free) struct piece piece = {0};
	for (;;) {
		if (piece_read(pieces, &piece))
			return report_error("%s: it has an entry that makes no sense, or the process that "
					    "unpacks it has died",
					    label);
		const uint32_t kind = piece.heading.kind;
		if (kind == PIECE_FAILURE)
			return report_error("%s: %.600s", label, piece.bytes.data);
		int err = kind == PIECE_DATA ? 0 : finish_file(storing);
		if (!err && kind == PIECE_END) {
			piece_write(storing->index, piece.heading, piece.bytes.data, piece.bytes.length);
			err = fflush(storing->index) ? or_errno(-1) : ferror(storing->index) ? -EIO : 0;
		}
		if (err || kind == PIECE_END)
			return err ? report_errno(err, "%s: storing it", label) : 0;
		err = kind == PIECE_DATA ? take_data(storing, &piece) : take_entry(storing, &piece);
		if (err)
			return err;
	}
}

int layer_store(FILE *pieces, const struct unpack_order *order, uint64_t own_bytes)
{
	AUTO_CLOSE int files = or_errno(mkdirat(order->folder, LAYER_FILES, 0700))
				       ?: or_errno(openat(order->folder, LAYER_FILES, O_PATH | O_CLOEXEC));
	AUTO_STREAM FILE *index =
		stream_of(files < 0 ? files
				    : or_errno(openat(order->folder, LAYER_INDEX,
						      O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400)),
			  "w");
	if (!index || fputs(INDEX_FIRST_LINE, index) < 0)
		return report_errno(errno, "%s: storing it", order->label);
	struct storing storing = {order, index, files, -1, .own_bytes = own_bytes};
	const int err = take_pieces(&storing, pieces);
	close_fd(&storing.file);
	return err;
}

static _Noreturn void become_unpacker(const struct unpack_order *order, int out, uint64_t max_bytes)
{
	static char room[STREAM_BYTES];
	FILE *pieces = fdopen(out, "w");
	close_all_but((int[]){order->archive, out}, 2);
	if (!HAS_ASAN)
		setrlimit(RLIMIT_DATA, &(struct rlimit){UNPACKER_MEMORY_BYTES, UNPACKER_MEMORY_BYTES});
	if (pieces && setvbuf(pieces, room, _IOFBF, sizeof(room)) == 0 && order->confine() == 0)
		unpack_into_pieces(order->archive, pieces, max_bytes);
	_exit(0);
}

int layer_unpack(const struct unpack_order *order)
{
	struct stat st;
	int ends[2];
	if (fstat(order->archive, &st) || pipe2(ends, O_CLOEXEC))
		return report_errno(errno, "%s", order->label);
	fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
	const uint64_t own_bytes = MIN((uint64_t)st.st_size, MAX_DOWNLOAD_BYTES) * MAX_COMPRESSION_RATIO;
	const int64_t spare_bytes = __atomic_load_n(&order->allowance->spare_bytes, __ATOMIC_RELAXED);
	CLEANUP(end_child) pid_t unpacker = fork_mortal("trapbox-unpack");
	if (!unpacker)
		become_unpacker(order, ends[1], own_bytes + MAX(spare_bytes, 0));
	close(ends[1]);
	AUTO_FREE char *room = xalloc(STREAM_BYTES);
	AUTO_STREAM FILE *pieces = stream_of(ends[0], "r");
	if (unpacker < 0 || !pieces || setvbuf(pieces, room, _IOFBF, STREAM_BYTES))
		return report_errno(unpacker < 0 ? unpacker : errno, "%s: starting to unpack it",
				    order->label);
	return layer_store(pieces, order, own_bytes);
}
