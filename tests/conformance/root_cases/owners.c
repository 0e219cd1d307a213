/* Files that belong to several users. */
#include "root.h"

static char *owned(const char *path)
{
	struct stat st;
	MUST(lstat(path, &st));
	return format("%u:%u %o", st.st_uid, st.st_gid, st.st_mode);
}

static void make_owned(const char *path, uid_t uid, gid_t gid, mode_t mode)
{
	if (S_ISDIR(mode))
		MUST(mkdir(path, 0700));
	else
		make_file(path, "text");
	MUST(chown(path, uid, gid));
	MUST(chmod(path, mode & 07777));
}

CASE(root_gives_files_away)
{
	int fd = open_new_file("f", "");
	MUST(symlink("f", "link"));
	MUST(mkfifo("fifo", 0640));
	MUST(link("f", "alias"));
	SHOW_TEXT(owned("f"));
	SHOW(chown("link", ANN, STAFF));
	SHOW(lchown("link", BOB, -1));
	SHOW(fchown(fd, -1, GUESTS));
	SHOW(chown("fifo", CAT, STAFF));
	MUST(rename("f", "moved"));
	SHOW_TEXT(owned("moved"));
	SHOW_TEXT(owned("alias"));
	SHOW_TEXT(owned("link"));
	SHOW_TEXT(owned("fifo"));
	SHOW(stat_of_fd(fd).st_uid);
}

CASE(chown_clears_set_id_bits)
{
	const mode_t modes[] = {06755, 06644, 02745, S_IFDIR | 06755};
	for (size_t i = 0; i < COUNT_OF(modes); i++) {
		const char *name = format("%o", modes[i]);
		make_owned(name, ANN, STAFF, modes[i]);
		SHOW_TEXT(owned(name));
		SHOW(chown(name, BOB, -1));
		SHOW_TEXT(owned(name));
	}
}

CASE(root_passes_mode_bits_except_to_execute)
{
	make_owned("closed", ANN, STAFF, S_IFDIR);
	make_owned("closed/f", ANN, STAFF, 0);
	SHOW_TEXT(listing("closed"));
	SHOW_TEXT(file_text("closed/f"));
	TRY(open("closed/f", O_RDWR));
	SHOW(access("closed/f", R_OK | W_OK));
	SHOW(access("closed/f", X_OK));
	SHOW(execl("closed/f", "f", NULL));
	SHOW(chmod("closed/f", 0010));
	SHOW(access("closed/f", X_OK));
	SHOW(unlink("closed/f"));
}

CASE(mode_bits_bind_other_users)
{
	make_owned("f", ANN, STAFF, 0460);
	const uid_t users[][2] = {{ANN, STAFF}, {BOB, STAFF}, {BOB, GUESTS}};
	for (size_t i = 0; i < COUNT_OF(users); i++) {
		IN_CHILD() {
			become(users[i][0], users[i][1]);
			TRY(open("f", O_RDONLY));
			TRY(open("f", O_WRONLY));
			TRY(open("f", O_RDONLY | O_NOATIME));
			SHOW(truncate("f", 1));
			SHOW(utimensat(AT_FDCWD, "f", NULL, 0));
			SHOW(utimensat(AT_FDCWD, "f", (struct timespec[2]){{1, 0}, {1, 0}}, 0));
			SHOW(chmod("f", 0460));
			SHOW(chown("f", -1, STAFF));
			SHOW(chown("f", -1, GUESTS));
			SHOW(chown("f", CAT, -1));
			SHOW(unlink("f"));
		}
	}
}

CASE(access_asks_for_the_real_user)
{
	make_owned("f", 0, 0, 0600);
	MUST(setresuid(ANN, 0, 0));
	SHOW(access("f", R_OK));
	SHOW(faccessat(AT_FDCWD, "f", R_OK, AT_EACCESS));
	MUST(setresuid(0, ANN, 0));
	SHOW(access("f", R_OK));
	TRY(open("f", O_RDONLY));
}

CASE(new_files_take_the_file_system_ids)
{
	make_owned("open", 0, 0, S_IFDIR | 0777);
	make_owned("team", 0, STAFF, S_IFDIR | 02777);
	MUST(setgroups(0, NULL));
	setfsgid(GUESTS);
	setfsuid(ANN);
	const char *paths[] = {"open/f", "team/f", "open/d", "team/d"};
	for (size_t i = 0; i < COUNT_OF(paths); i++) {
		TRY(i < 2 ? open(paths[i], O_CREAT, 02755) : mkdir(paths[i], 0755));
		SHOW_TEXT(owned(paths[i]));
	}
	SHOW(chmod("team/f", 02755));
	SHOW_TEXT(owned("team/f"));
	TRY(open("f", O_CREAT, 0644));
}

CASE(sticky_folders_protect_files)
{
	make_owned("shared", CAT, STAFF, S_IFDIR | 01777);
	for (uid_t user = ANN; user <= CAT; user++) {
		make_owned("shared/f", ANN, STAFF, 0666);
		IN_CHILD() {
			become(user, STAFF);
			SHOW(rename("shared/f", "shared/g"));
			SHOW(unlink("shared/g"));
			SHOW(unlink("shared/f"));
		}
		unlink("shared/f");
	}
}

CASE(chroot_confines_paths)
{
	MUST(mkdir("jail", 0755));
	make_file("jail/f", "inside");
	MUST(symlink("/f", "jail/link"));
	IN_CHILD() {
		become(ANN, STAFF);
		SHOW(chroot("jail"));
	}
	SHOW(chroot("jail"));
	SHOW(chdir("/.."));
	SHOW_TEXT(getcwd(NULL, 0));
	SHOW_TEXT(listing(".."));
	SHOW_TEXT(file_text("../link"));
}

CASE(an_open_file_outlasts_its_permission)
{
	make_owned("f", 0, 0, 0600);
	int fd = MUST(open("f", O_RDWR));
	become(ANN, STAFF);
	SHOW(write(fd, "more", 4));
	SHOW(ftruncate(fd, 2));
	SHOW(fchmod(fd, 0666));
	TRY(open("f", O_RDONLY));
}
