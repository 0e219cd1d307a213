/* Making, removing and listing folders. */
#include "case.h"

#define MANY 300
#define ONE_SHORT_RECORD 24

static void make_numbered_files(int count)
{
	for (int i = 0; i < count; i++)
		make_file(format("%d", i), "");
}

static long read_entries(int fd, size_t buffer_size)
{
	return syscall(SYS_getdents64, fd, malloc(buffer_size), buffer_size);
}

static int count_remaining(int fd, size_t buffer_size)
{
	char *buffer = malloc(buffer_size);
	int count = 0;
	for (long size; (size = MUST(syscall(SYS_getdents64, fd, buffer, buffer_size))) > 0;)
		for (long at = 0; at < size; at += ((struct dirent64 *)(buffer + at))->d_reclen)
			count++;
	return count;
}

FILE_CASE(mkdir_and_rmdir)
{
	SHOW(mkdir("d", 0777));
	SHOW_TEXT(describe("d"));
	SHOW(mkdir("d", 0777));
	SHOW(mkdir("missing/d", 0777));
	SHOW(mkdir("all-bits", 07777));
	SHOW_TEXT(describe("all-bits"));
	SHOW(mkdir("no-bits", 0));
	SHOW(rmdir("no-bits"));
	int fd = MUST(open("d", O_RDONLY));
	SHOW(mkdirat(fd, "e", 0700));
	make_file("f", "");
	MUST(symlink("d", "link"));
	SHOW(rmdir("d"));
	SHOW(rmdir("f"));
	SHOW(rmdir("link"));
	SHOW(rmdir("missing"));
	SHOW(rmdir("."));
	SHOW(unlink("d"));
	SHOW(unlinkat(fd, "e", 1));
	SHOW(unlinkat(fd, "e", AT_REMOVEDIR));
	SHOW(rmdir("d"));
	SHOW_TEXT(listing("."));
}

FILE_CASE(getdents64_records)
{
	char *buffer = malloc(PAGE), *records[16];
	size_t count = 0;
	make_one_of_each_type();
	int fd = MUST(open(".", O_RDONLY));
	long size = SHOW(syscall(SYS_getdents64, fd, buffer, PAGE));
	for (long at = 0; at < size && count < COUNT_OF(records);) {
		struct dirent64 *entry = (struct dirent64 *)(buffer + at);
		struct stat st;
		MUST(lstat(entry->d_name, &st));
		/* At the top of a mount, ".." has the inode number of the folder underneath. */
		bool inode_agrees = entry->d_ino == st.st_ino || strcmp(entry->d_name, "..") == 0;
		records[count++] =
			format("%s:%d:%d:%d", entry->d_name, entry->d_type, entry->d_reclen, inode_agrees);
		at += entry->d_reclen;
	}
	SHOW_TEXT(sorted_and_joined(records, count));
	SHOW(read_entries(fd, PAGE));
}

FILE_CASE(getdents_small_buffers_and_errors)
{
	make_numbered_files(MANY);
	int fd = MUST(open(".", O_RDONLY));
	SHOW(read_entries(fd, ONE_SHORT_RECORD - 1));
	SHOW(count_remaining(fd, ONE_SHORT_RECORD));
	SHOW(read_entries(fd, 1));
	SHOW(count_remaining(open(".", O_RDONLY), 100));
	SHOW(count_remaining(open(".", O_RDONLY), 1 << 20));
	SHOW(read_entries(open("0", O_RDONLY), PAGE));
	SHOW(read_entries(open(".", O_PATH), PAGE));
	SHOW(read_entries(new_gate().fds[0], PAGE));
	SHOW(read_entries(CLOSED_FD, PAGE));
}

FILE_CASE(getdents_rewind_sees_changes)
{
	make_numbered_files(5);
	int fd = MUST(open(".", O_RDONLY));
	SHOW(lseek(fd, 0, SEEK_CUR));
	SHOW(count_remaining(fd, PAGE));
	make_file("new", "");
	SHOW(lseek(fd, 0, SEEK_SET));
	SHOW(count_remaining(fd, PAGE));
	MUST(unlink("0"));
	MUST(unlink("1"));
	SHOW(lseek(fd, 0, SEEK_SET));
	SHOW(count_remaining(fd, PAGE));
}

FILE_CASE(seekdir_returns_to_an_entry)
{
	long positions[MANY];
	char *names[MANY];
	int mismatches = 0;
	make_numbered_files(MANY);
	DIR *folder = opendir(".");
	for (int i = 0; i < MANY; i++) {
		positions[i] = telldir(folder);
		names[i] = strdup(readdir(folder)->d_name);
	}
	for (int i = MANY - 1; i >= 0; i -= 13) {
		seekdir(folder, positions[i]);
		struct dirent *entry = readdir(folder);
		mismatches += !entry || strcmp(entry->d_name, names[i]) != 0;
	}
	CHECK(mismatches == 0);
}

FILE_CASE(getdents_position_belongs_to_the_description)
{
	make_numbered_files(8);
	int fd = MUST(open(".", O_RDONLY)), copy = MUST(dup(fd)), other = MUST(open(".", O_RDONLY));
	SHOW(read_entries(fd, ONE_SHORT_RECORD));
	SHOW(read_entries(copy, ONE_SHORT_RECORD));
	pid_t child = start_child();
	if (child == 0) {
		SHOW(read_entries(fd, ONE_SHORT_RECORD));
		finish();
	}
	SHOW_TEXT(wait_for(child));
	MUST(close(fd));
	SHOW(count_remaining(copy, PAGE));
	SHOW(count_remaining(other, PAGE));
}

FILE_CASE(getdents_while_removing_misses_nothing)
{
	char *buffer = malloc(200);
	int removed = 0;
	make_numbered_files(MANY);
	int fd = MUST(open(".", O_RDONLY));
	for (long size; (size = MUST(syscall(SYS_getdents64, fd, buffer, 200))) > 0;) {
		for (long at = 0; at < size;) {
			struct dirent64 *entry = (struct dirent64 *)(buffer + at);
			removed += unlink(entry->d_name) == 0;
			at += entry->d_reclen;
		}
	}
	SHOW(removed);
	SHOW_TEXT(listing("."));
}

FILE_CASE(folder_descriptors_stay_distinct_among_many)
{
	int kept[MANY / 3], confused = 0;
	for (size_t i = 0; i < COUNT_OF(kept); i++) {
		MUST(mkdir(format("%zu", i), 0755));
		kept[i] = MUST(open(format("%zu", i), O_RDONLY));
		for (int churn = 0; churn < 5; churn++)
			MUST(close(MUST(open(".", O_RDONLY))));
	}
	for (size_t i = 0; i < COUNT_OF(kept); i++)
		confused += !same_inode(stat_of_fd(kept[i]), stat_of(format("%zu", i)));
	CHECK(confused == 0);
}

FILE_CASE(removed_folder_stays_open)
{
	MUST(mkdir("d", 0755));
	int fd = MUST(open("d", O_RDONLY));
	SHOW(rmdir("d"));
	MUST(mkdir("d", 0700));
	make_file("d/f", "");
	SHOW_TEXT(describe_fd(fd));
	SHOW(stat_of_fd(fd).st_nlink);
	SHOW(read_entries(fd, PAGE));
	TRY(openat(fd, "f", O_RDONLY));
	TRY(openat(fd, "new", O_WRONLY | O_CREAT, 0600));
	SHOW(mkdirat(fd, "new", 0755));
}
