/* Modes, owners, umask, and the checks that rest on them. */
#include "case.h"

FILE_CASE(chmod_forms)
{
	make_file("f", "");
	MUST(mkdir("d", 0755));
	MUST(symlink("f", "link"));
	SHOW(OLD_CALL(chmod, "link", 0751));
	SHOW_TEXT(describe("f"));
	SHOW_TEXT(describe("link"));
	SHOW(fchmod(open("f", O_RDONLY), S_IFDIR | 0400));
	SHOW_TEXT(describe("f"));
	SHOW(fchmodat(AT_FDCWD, "f", 0, AT_SYMLINK_NOFOLLOW));
	SHOW_TEXT(describe("f"));
	SHOW(fchmodat(AT_FDCWD, "link", 0600, AT_SYMLINK_NOFOLLOW));
	SHOW(fchmod(open("d", O_RDONLY), 0500));
	SHOW_TEXT(describe("d"));
	SHOW(chmod("missing", 0600));
	SHOW(fchmod(CLOSED_FD, 0600));
}

static void change_contents(int how, int fd)
{
	if (how == 0)
		MUST(write(fd, "more", 4));
	else if (how == 1)
		MUST(pwrite(fd, "same", 4, 0));
	else if (how == 2)
		MUST(ftruncate(fd, 1));
	else if (how == 3)
		MUST(truncate("f", 9));
	else if (how == 4)
		MUST(open("f", O_WRONLY | O_TRUNC));
	else
		MUST(fallocate(fd, 0, 0, PAGE));
}

FILE_CASE(a_write_clears_set_id_bits)
{
	const int fd = open_new_file("f", "text");
	for (int how = 0; how < 6; how++) {
		heading(format("change %d", how));
		MUST(fchmod(fd, how % 2 ? 06755 : 06745));
		MUST(open("f", O_RDWR));
		SHOW_TEXT(describe("f"));
		change_contents(how, fd);
		SHOW_TEXT(how % 3 ? describe("f") : describe_fd(fd));
	}
	/* As tar and install do it. */
	MUST(write(fd, "text", 4));
	MUST(fchmod(fd, 04755));
	MUST(futimens(fd, (struct timespec[]){{1, 0}, {2, 0}}));
	SHOW_TEXT(describe("f"));
	MUST(write(fd, "text", 4));
	MUST(futimens(fd, (struct timespec[]){{1, 0}, {2, 0}}));
	SHOW_TEXT(describe("f"));
	MUST(write(MUST(open("new", O_WRONLY | O_CREAT, 04755)), "text", 4));
	SHOW_TEXT(describe("new"));
}

FILE_CASE(chmod_set_id_bits)
{
	make_file("f", "");
	SHOW(chmod("f", 06755));
	SHOW_TEXT(describe("f"));
	SHOW(chown("f", getuid(), getgid()));
	SHOW_TEXT(describe("f"));
	MUST(mkdir("d", 0755));
	SHOW(chmod("d", 02755));
	MUST(mkdir("d/inherits", 0755));
	SHOW_TEXT(describe("d/inherits"));
}

FILE_CASE(chown_cannot_give_files_away)
{
	int fd = open_new_file("f", "");
	MUST(symlink("nowhere", "dangling"));
	SHOW(chown("f", getuid(), getgid()));
	SHOW(chown("f", -1, -1));
	SHOW(chown("f", 0, -1));
	SHOW(chown("f", OTHER_ID, -1));
	SHOW(chown("f", -1, OTHER_ID));
	SHOW(fchown(fd, getuid(), -1));
	SHOW(fchown(fd, OTHER_ID, -1));
	SHOW(chown("dangling", getuid(), -1));
	SHOW(lchown("dangling", getuid(), -1));
	SHOW(lchown("dangling", OTHER_ID, -1));
	SHOW(fchownat(AT_FDCWD, "f", -1, -1, 1));
	CHECK(stat_of("f").st_uid == getuid() && stat_of("f").st_gid == getgid());
}

FILE_CASE(umask_applies_to_new_things)
{
	static const mode_t masks[] = {0, 027, 0777};
	for (size_t i = 0; i < COUNT_OF(masks); i++) {
		SHOW_OCTAL(umask(masks[i]));
		make_file("f", "");
		MUST(mkdir("d", 0777));
		MUST(mkfifo("p", 0666));
		MUST(symlink("f", "l"));
		SHOW_TEXT(describe("f"));
		SHOW_TEXT(describe("d"));
		SHOW_TEXT(describe("p"));
		SHOW_TEXT(describe("l"));
		MUST(unlink("f") | rmdir("d") | unlink("p") | unlink("l"));
	}
	umask(0177777);
	SHOW_OCTAL(umask(0));
}

FILE_CASE(permissions_of_a_file)
{
	static const mode_t modes[] = {0, 0200, 0400, 0066};
	int early = open_new_file("f", "text");
	for (size_t i = 0; i < COUNT_OF(modes); i++) {
		heading(format("mode %04o", modes[i]));
		MUST(chmod("f", modes[i]));
		TRY(open("f", O_RDONLY));
		TRY(open("f", O_WRONLY));
		TRY(open("f", O_RDWR));
		SHOW(truncate("f", 4));
		SHOW(utimensat(AT_FDCWD, "f", NULL, 0));
		SHOW(ftruncate(early, 4));
	}
	SHOW(rename("f", "g"));
	SHOW(unlink("g"));
}

FILE_CASE(permissions_of_a_folder)
{
	static const mode_t modes[] = {0, 0100, 0300, 0400, 0500, 0600};
	for (size_t i = 0; i < COUNT_OF(modes); i++) {
		char *name = format("mode-%04o", modes[i]);
		heading(name);
		MUST(mkdir(name, 0700));
		int folder = MUST(open(name, O_RDONLY));
		MUST(mkdirat(folder, "d", 0700));
		make_file(format("%s/f", name), "");
		MUST(chmod(name, modes[i]));
		SHOW_TEXT(listing(name));
		SHOW(faccessat(folder, "f", F_OK, 0));
		SHOW(faccessat(folder, "missing", F_OK, 0));
		SHOW(faccessat(folder, "..", F_OK, 0));
		TRY(openat(folder, "f", O_WRONLY | O_CREAT, 0600));
		TRY(openat(folder, "f", O_WRONLY | O_CREAT | O_EXCL, 0600));
		TRY(openat(folder, "new", O_WRONLY | O_CREAT, 0600));
		SHOW(mkdirat(folder, "d", 0700));
		SHOW(symlinkat("f", folder, "link"));
		SHOW(linkat(folder, "f", folder, "hard", 0));
		SHOW(renameat(folder, "d", folder, "e"));
		SHOW(unlinkat(folder, "missing", 0));
		SHOW(unlinkat(folder, "f", AT_REMOVEDIR));
		SHOW(unlinkat(folder, "f", 0));
		SHOW(chdir(name));
		SHOW(fchdir(folder));
		MUST(chdir(start_folder));
	}
}

FILE_CASE(moving_a_folder_needs_to_write_it)
{
	MUST(mkdir("read-only", 0500));
	MUST(mkdir("parent", 0755));
	SHOW(rename("read-only", "renamed"));
	SHOW(rename("renamed", "parent/moved"));
	SHOW(rmdir("renamed"));
}

FILE_CASE(sticky_folder_lets_the_owner_remove)
{
	SHOW(mkdir("d", 01777));
	SHOW_TEXT(describe("d"));
	SHOW(chmod("d", 01777));
	SHOW_TEXT(describe("d"));
	make_file("d/f", "");
	SHOW(chmod("d/f", 01644));
	SHOW_TEXT(describe("d/f"));
	SHOW(rename("d/f", "d/g"));
	SHOW(unlink("d/g"));
}
