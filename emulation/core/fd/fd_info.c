#include "emulation/core/fd/fd_info.h"

#include "emulation/core/task.h"

/* The fields that we use come first. What follows them can be very long. */
#define HEAD_BYTES 256

bool fd_info_is_kept(const struct task *task, int fd)
{
	const struct kept_fd_info *kept = &task->fd_infos[(unsigned)fd % KEPT_FD_INFOS];
	return kept->is_open && kept->number == fd;
}

static void close_kept(struct kept_fd_info *kept)
{
	if (kept->is_open)
		close(kept->fd);
	kept->is_open = false;
}

void fd_infos_close(struct task *task)
{
	for (int i = 0; i < KEPT_FD_INFOS; i++)
		close_kept(&task->fd_infos[i]);
}

static int open_info(struct task *task, int fd)
{
	struct kept_fd_info *kept = &task->fd_infos[(unsigned)fd % KEPT_FD_INFOS];
	if (fd_info_is_kept(task, fd))
		return kept->fd;
	close_kept(kept);
	int info_fd =
		or_errno(open(short_printf("/proc/%d/fdinfo/%d", task->tid, fd).text, O_RDONLY | O_CLOEXEC));
	*kept = (struct kept_fd_info){info_fd >= 0, fd, info_fd};
	return info_fd;
}

int fd_info_read(struct task *task, int fd, struct fd_info *info)
{
	char text[HEAD_BYTES];
	int info_fd = open_info(task, fd);
	int length = info_fd < 0 ? info_fd : or_errno(pread(info_fd, text, sizeof(text) - 1, 0));
	if (length == -EIO || length == -ENOMEM)
		return length;
	if (length <= 0)
		return length == -EMFILE || length == -ENFILE ? -ENFILE : -EBADF;
	text[length] = '\0';
	*info = (struct fd_info){
		.position = number_after(text, "pos:", 10, 0),
		.flags = (int)number_after(text, "flags:", 8, 0),
		.mount_id = number_after(text, "\nmnt_id:", 10, 0),
		.inode = number_after(text, "\nino:", 10, 0),
		.has_unread_descriptors = number_after(text, "\nscm_fds:", 10, 0),
		.tty_index = (int)number_after(text, "\ntty-index:", 10, -1),
		.pid = (pid_t)number_after(text, "\nPid:", 10, 0),
	};
	return 0;
}
