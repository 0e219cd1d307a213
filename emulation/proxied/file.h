/*
 * The insides of proxied I/O.
 *
 * Each open is a description of the file's memfd. The kernel keeps its access mode, flags and locks. Its
 * position never moves, and is the number of the handle here that has the real offset.
 */
#pragma once

#include <sys/uio.h>

#include "emulation/core/sandbox.h"
#include "emulation/proxied/proxied.h"

struct proxied_io {
	struct proxied_file *by_host; /* oldest first */
	struct proxied_file *closing;
	struct timer closing_tick, sweep_tick;
	struct sandbox *sandbox;
	uint64_t last_handle;
	dev_t placeholder_device;
	uint64_t placeholder_mount; /* 0 until one has been seen */
	uint64_t held_bytes;        /* in all placeholders */
	size_t idle_count;
	int write_back_error;
	char *large_chunk;
	bool large_chunk_is_taken;
};

struct handle {
	uint64_t number;
	off_t offset;
	struct sighting sighting;
	UT_hash_handle hh;
};

struct proxied_file {
	struct guest_file file; /* under the id of the placeholder */
	struct proxied_io *io;
	struct file_id host;
	int reader, writer; /* on the host; both -1 while it is idle, and only a cache */
	int placeholder;

	bool was_writable; /* a guest has been given the placeholder for writing */
	bool is_filled;    /* the placeholder has the contents, and is kept up to date */
	bool may_be_newer; /* it has been mapped shared for writing */
	unsigned stagings; /* calls under way that use a part of an unfilled placeholder */
	uint64_t held_bytes;
	struct stat when_idle;

	struct handle *handles;
	size_t handle_threshold;
	struct transfer *transfers; /* the first is running */

	uint64_t closing_until_ms; /* 0 if it is not in the list */
	pid_t closer;
	struct proxied_file *prev, *next;
	UT_hash_handle hh;
};

/* One of the guest's descriptors, as it was at one instant. Good for the request. */
struct proxied_open {
	struct proxied_file *file;
	uint64_t handle;
	int flags;
};

static inline int host_fd_of(const struct proxied_file *file)
{
	return file->reader >= 0 ? file->reader : file->writer;
}

static inline bool may_read(const struct proxied_open *open)
{
	return (open->flags & O_ACCMODE) % O_RDWR == O_RDONLY && open->file->reader >= 0;
}

static inline bool may_write(const struct proxied_open *open)
{
	return ((open->flags & O_ACCMODE) == O_WRONLY || (open->flags & O_ACCMODE) == O_RDWR) &&
	       open->file->writer >= 0;
}

/* In a handler: fills in `open` from an argument, or returns if that is no proxied file. */
#define FIND_OR_DISPATCH(open, index)                                                              \
	do {                                                                                       \
		const int find_err = proxied_open_find(call->task, arg_int(call, index), &(open)); \
		if (find_err || !(open).file)                                                      \
			return find_err ? reply_error(find_err) : dispatch_by_table(call);         \
	} while (0)

/* files.c */
struct proxied_file *proxied_file_of(struct guest_file *file);
void proxied_file_note_close(struct proxied_file *file, pid_t closer);
void proxied_io_drop_idle_files(struct proxied_io *io, size_t keep);

/* handles.c */
/*
 * `open->file` is NULL for any other descriptor, open or not. On an error it is not known what the descriptor
 * is, and the call must fail: continued, it could find the empty placeholder.
 */
int proxied_open_find(struct task *task, int fd, struct proxied_open *open);
off_t *offset_of(const struct proxied_open *open);
/* A record's `note_held`. */
int handles_mark(struct guest_file *record, struct task *task, int fd);
void handles_free(struct proxied_file *file);

/* contents.c */
/* Or a negative errno. */
off_t host_size_of(const struct proxied_file *file);
/* Where the newest contents are. */
int source_of(const struct proxied_file *file);
int contents_fill(struct proxied_file *file, bool for_writing);
/* Copies a range from the host to the placeholder, whether or not that is filled. */
int contents_stage(struct proxied_file *file, off_t offset, size_t size);
void contents_unstage(struct proxied_file *file);
/* After a change on the host: brings that range, and the size, of a filled placeholder up to date. */
int contents_refresh(struct proxied_file *file, off_t offset, size_t size);
int contents_write_back(struct proxied_file *file, off_t offset, off_t end);
int contents_charge(struct proxied_file *file, uint64_t bytes);
/* The count of bytes copied, which is short only at the end of `from` or before an error. */
long copy_range_between(int from, off_t from_offset, int to, off_t to_offset, size_t size);
/* Shortens a write to what RLIMIT_FSIZE allows, or gives EFBIG and SIGXFSZ. */
int clamp_to_size_limit(struct task *task, off_t offset, size_t *size);

/* transfers.c */
#define AT_OWN_OFFSET (-1)
struct transfer_order {
	enum io_kind kind;
	struct proxied_open open;
	off_t offset;
	int flags;             /* RWF_* */
	struct iovec *vectors; /* guest addresses; the transfer frees them */
	size_t vector_count, size;
};
struct verdict transfer_start(const struct call *call, const struct transfer_order *order);

/* See output.c. */
struct proxied_process {
	enum {
		OUTPUT_WRITES_PASS,
		OUTPUT_WAS_CLOSED,
		OUTPUT_WRITES_TRAP
	} output_writes;
};

PROCESS_STATE(proxied_process, proxied_process, proxied_part)

/* As proxied_io_finish(), while guests run, and without closing anything. */
int proxied_io_write_back(struct sandbox *sandbox);
/* Before the times of `node` are set, which a later write-back would undo. */
void proxied_io_write_back_node(struct sandbox *sandbox, const struct vfs_node *node);
void proxied_io_destroy(struct sandbox *sandbox);

/* Whether descriptors of this node are kept from the guest. */
bool proxied_io_applies(const struct sandbox *sandbox, const struct vfs_node *node);
/* Takes over `opened`, and gives the descriptor for the guest. */
int proxied_io_open(struct sandbox *sandbox, struct vfs_node *node, struct vfs_opened opened, int flags);
/* The same for a program. The placeholder is filled, so that it can be read here as well. */
int proxied_io_open_to_map(struct sandbox *sandbox, struct vfs_node *node, struct vfs_opened opened);
/* Takes over `opened`. Gives a description of the memfd on which guests' locks on that host file are. */
int proxied_io_open_locks(struct sandbox *sandbox, struct vfs_opened opened);
/* The record of a host file that is open only for reading, or NULL. */
struct guest_file *proxied_io_find_read_file(struct sandbox *sandbox, struct file_id host);
/* Takes over `opened`, and puts it behind such a record. Offsets and locks are the memfd's, and so stay. */
int proxied_io_exchange_file(struct guest_file *record, struct vfs_node *node, struct vfs_opened opened);
/* Whether a guest has that host file open for writing. */
bool proxied_io_has_writer(const struct sandbox *sandbox, struct file_id host);
/* False for a descriptor that is not proxied. */
bool proxied_io_find_offset(struct task *task, int fd, off_t *offset);
/* The descriptor is about to go through a socket, and must keep its offset. */
void proxied_io_note_sent(struct task *task, int fd, struct guest_file *file);
/* Before a call is served. True, with a verdict, if it has to be made again first; see output.c. */
bool proxied_io_guard_output(struct call *call, struct verdict *verdict);
/* Before each request: finishes with the files that the guest has closed. */
void proxied_io_tidy(struct sandbox *sandbox);
/* Descriptors may have been closed without a call of close: by an exit. */
void proxied_io_note_closes(struct sandbox *sandbox);
/* What guests have put in placeholders behind our back, which is their memory. */
uint64_t proxied_io_stray_bytes(const struct sandbox *sandbox);
/* Lets go of the contents of files that nobody has open. */
void proxied_io_drop_caches(struct sandbox *sandbox);
/* A file may have changed size by its path. */
void proxied_io_note_truncation(struct sandbox *sandbox);

#define PROXIED_TRAP(name, rules) call_handler proxied_##name;
#define PROXIED_TRACE(name) call_handler proxied_##name;
#include "emulation/proxied/syscalls.def"
#undef PROXIED_TRAP
#undef PROXIED_TRACE
