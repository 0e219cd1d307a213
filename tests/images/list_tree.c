/* list_tree TOP: prints all that tar records of each file, as fields that each end with a NUL. */
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static uint64_t hash_contents(const char *path)
{
	static unsigned char bytes[1 << 16];
	uint64_t hash = 14695981039346656037ULL;
	const int fd = open(path, O_RDONLY);
	ssize_t count;
	while ((count = read(fd, bytes, sizeof(bytes))) > 0)
		for (ssize_t i = 0; i < count; i++)
			hash = (hash ^ bytes[i]) * 1099511628211ULL;
	if (count < 0) {
		perror(path);
		_exit(1);
	}
	close(fd);
	return hash;
}

static int print_file(const char *path, const struct stat *st, int kind, struct FTW *place)
{
	char target[PATH_MAX] = "";
	(void)place;
	if (!strcmp(path, "./proc") || !strcmp(path, "./sys") || !strcmp(path, "./dev"))
		return FTW_SKIP_SUBTREE;
	if (kind == FTW_NS || kind == FTW_DNR ||
	    (kind == FTW_SL && readlink(path, target, sizeof(target) - 1) < 0)) {
		perror(path);
		return FTW_STOP;
	}
	printf("%s%c%lu:%lu%cmode %o, owner %u:%u", path + 1, 0, st->st_dev, st->st_ino, 0, st->st_mode,
	       st->st_uid, st->st_gid);
	if (kind != FTW_D)
		printf(", %lu links, size %ld, time %ld, device %lx, hash %lx, target %s",
		       (unsigned long)st->st_nlink, st->st_size, st->st_mtime, st->st_rdev,
		       S_ISREG(st->st_mode) ? hash_contents(path) : 0, target);
	putchar(0);
	return FTW_CONTINUE;
}

int main(int argc, char **argv)
{
	return argc != 2 || chdir(argv[1]) || nftw(".", print_file, 32, FTW_PHYS | FTW_ACTIONRETVAL);
}
