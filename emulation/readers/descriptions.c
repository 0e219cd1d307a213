/* Making a description of the new file that is like one of the old: in its offset, flags and locks. */
#include <stdio.h>
#include <sys/file.h>

#include "emulation/readers/moves.h"
#include "vfs/core/watch.h"

#define MAX_INFO_BYTES (1 << 20)
#define FLAGS_OF_OPEN (O_APPEND | O_NONBLOCK | O_SYNC)

/* Such as "lock:\t1: POSIX  ADVISORY  READ 1234 08:01:5678 0 EOF". */
static bool parse_lock(const char *line, struct held_lock *lock)
{
	char kind[16], type[16], start[24], end[24];
	if (sscanf(line, "lock: %*s %15s %*s %15s %*s %*s %23s %23s", kind, type, start, end) != 4)
		return false;
	*lock = (struct held_lock){.kind = streq(kind, "FLOCK")    ? LOCK_BY_FLOCK
					   : streq(kind, "OFDLCK") ? LOCK_OF_DESCRIPTION
								   : LOCK_OF_PROCESS};
	lock->range.l_type = streq(type, "WRITE") ? F_WRLCK : F_RDLCK;
	lock->range.l_start = strtoll(start, NULL, 10);
	lock->range.l_len = streq(end, "EOF") ? 0 : strtoll(end, NULL, 10) - lock->range.l_start + 1;
	return lock->kind != LOCK_OF_PROCESS || streq(kind, "POSIX");
}

int locks_read(const struct task *task, int fd, struct held_lock **locks, size_t *count)
{
	AUTO_BUFFER struct buffer info = {0};
	int err = read_file_at(AT_FDCWD, short_printf("/proc/%d/fdinfo/%d", task->tid, fd).text, &info,
			       MAX_INFO_BYTES);
	if (err || !info.length)
		return err;
	char *rest;
	struct held_lock lock;
	for (char *line = strtok_r(info.data, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
		if (parse_lock(line, &lock))
			APPEND(*locks, *count) = lock;
	return 0;
}

int description_read(struct task *task, int fd, struct description **description)
{
	struct fd_info info;
	AUTO_FREE struct held_lock *locks = NULL;
	size_t count = 0;
	int err = fd_info_read(task, fd, &info) ?: locks_read(task, fd, &locks, &count);
	if (err)
		return err;
	*description = NEW(struct description);
	**description = (struct description){info.position, info.flags, TAKE(locks), count, -1, 1};
	return 0;
}

static int take_lock(int fd, const struct held_lock *lock)
{
	if (lock->kind == LOCK_BY_FLOCK)
		return or_errno(flock(fd, LOCK_NB | (lock->range.l_type == F_WRLCK ? LOCK_EX : LOCK_SH)));
	return lock->kind == LOCK_OF_DESCRIPTION ? or_errno(fcntl(fd, F_OFD_SETLK, &lock->range)) : 0;
}

int description_open(struct description *description, const struct reader_move *move,
		     const struct process *process)
{
	if (description->fd >= 0)
		return description->fd;
	watch_mute(move->node);
	AUTO_CLOSE int fd = reopen_fd(move->new_fd, O_RDONLY | (description->flags & FLAGS_OF_OPEN));
	watch_unmute(move->node);
	if (fd < 0 || lseek(fd, (off_t)description->position, SEEK_SET) < 0)
		return fd < 0 ? fd : or_errno(-1);
	/* The new file may not allow these, and they change nothing that is read. */
	if (description->flags & (O_DIRECT | O_NOATIME))
		fcntl(fd, F_SETFL, description->flags);
	for (size_t i = 0; i < description->lock_count; i++) {
		int err = take_lock(fd, &description->locks[i]);
		if (err)
			reader_move_report(move, process, err);
	}
	return description->fd = take_fd(&fd);
}

void description_drop(struct description *description, const struct reader_move *move)
{
	if (!description || --description->references)
		return;
	watch_mute(move->node);
	close_fd(&description->fd);
	watch_unmute(move->node);
	free(description->locks);
	free(description);
}
