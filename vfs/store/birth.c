#include "vfs/store/birth.h"

#include <sys/sysmacros.h>

#include "base/files.h"

static struct timespec time_of(struct statx_timestamp time)
{
	return (struct timespec){time.tv_sec, time.tv_nsec};
}

int stat_with_birth(int fd, const char *name, struct stat *st)
{
	const int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | (*name ? 0 : AT_EMPTY_PATH);
	NOT_ZEROED struct statx found;
	const int err = or_errno(statx(fd, name, flags, STATX_BASIC_STATS | STATX_BTIME, &found));
	/* Old container runtimes refuse statx. */
	if (err)
		return err == -EPERM ? or_errno(fstatat(fd, name, st, flags)) : err;
	*st = (struct stat){
		.st_dev = makedev(found.stx_dev_major, found.stx_dev_minor),
		.st_ino = found.stx_ino,
		.st_nlink = found.stx_nlink,
		.st_mode = found.stx_mode,
		.st_uid = found.stx_uid,
		.st_gid = found.stx_gid,
		.st_rdev = makedev(found.stx_rdev_major, found.stx_rdev_minor),
		.st_size = (off_t)found.stx_size,
		.st_blksize = found.stx_blksize,
		.st_blocks = (blkcnt_t)found.stx_blocks,
		.st_atim = time_of(found.stx_atime),
		.st_mtim = time_of(found.stx_mtime),
		.st_ctim = time_of(found.stx_ctime),
	};
	if (found.stx_mask & STATX_BTIME)
		set_birth(st, time_of(found.stx_btime));
	return 0;
}
