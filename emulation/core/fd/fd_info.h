/*
 * The host's /proc/TID/fdinfo/N. Opening one costs more than reading it, so each task keeps the last few
 * open. Every read tells of whatever has that number by then.
 */
#pragma once

#include "base/files.h"

#define KEPT_FD_INFOS 2

struct task;

struct kept_fd_info {
	bool is_open;
	int number, fd;
};

struct fd_info {
	uint64_t position, mount_id, inode;
	int flags;
	bool has_unread_descriptors; /* of a Unix socket */
	int tty_index;               /* of a pty master; else -1 */
	pid_t pid;                   /* of a pidfd, and -1 once that has been reaped; else 0 */
};

/* EBADF for a number that is not open. */
int fd_info_read(struct task *task, int fd, struct fd_info *info);
bool fd_info_is_kept(const struct task *task, int fd);
void fd_infos_close(struct task *task);
