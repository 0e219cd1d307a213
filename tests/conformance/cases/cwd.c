/* The working folder and umask, and which tasks share them. */
#include "case.h"

#include <sched.h>

#define STACK_BYTES (256 * 1024)

FILE_CASE(chdir_and_getcwd)
{
	char buffer[PATH_MAX];
	int top = MUST(open(".", O_RDONLY)), file = open_new_file("f", "");
	MUST(mkdir("a", 0755));
	MUST(mkdir("a/b", 0755));
	MUST(symlink("a/b", "link"));
	SHOW(chdir("f"));
	SHOW(chdir("missing"));
	SHOW(chdir(""));
	SHOW(fchdir(file));
	SHOW(fchdir(CLOSED_FD));
	SHOW(fchdir(AT_FDCWD));
	SHOW(chdir("link"));
	SHOW_TEXT(working_folder());
	SHOW(chdir(".."));
	SHOW_TEXT(working_folder());
	SHOW(chdir("/"));
	SHOW_TEXT(working_folder());
	SHOW(fchdir(top));
	long size = strlen(start_folder) + 1;
	CHECK(syscall(SYS_getcwd, buffer, size) == size);
	SHOW(syscall(SYS_getcwd, buffer, size - 1));
	SHOW(syscall(SYS_getcwd, buffer, 0));
}

FILE_CASE(cwd_follows_renames)
{
	MUST(mkdir("a", 0755));
	MUST(mkdir("a/b", 0755));
	MUST(chdir("a/b"));
	make_file("f", "text");
	SHOW(rename("../../a", "../../renamed"));
	SHOW_TEXT(working_folder());
	SHOW(rename("../b", "../../moved-up"));
	SHOW_TEXT(working_folder());
	SHOW_TEXT(file_text("f"));
	SHOW_TEXT(listing(".."));
}

FILE_CASE(cwd_removed)
{
	MUST(mkdir("d", 0755));
	MUST(chdir("d"));
	SHOW(rmdir("../d"));
	SHOW_TEXT(working_folder());
	SHOW_TEXT(from_start(link_text("/proc/self/cwd")));
	SHOW_TEXT(describe("."));
	SHOW_TEXT(listing("."));
	SHOW(mkdir("../d", 0700));
	TRY(open("new", O_WRONLY | O_CREAT, 0600));
	SHOW(mkdir("new", 0755));
	SHOW_TEXT(working_folder());
	SHOW(chdir(".."));
	SHOW_TEXT(working_folder());
}

FILE_CASE(cwd_needs_no_access_to_its_parents)
{
	MUST(mkdir("a", 0755));
	MUST(mkdir("a/b", 0755));
	MUST(chdir("a/b"));
	make_file("f", "text");
	SHOW(chmod("..", 0));
	SHOW_TEXT(file_text("f"));
	SHOW_TEXT(working_folder());
	SHOW_TEXT(file_text("../b/f"));
	SHOW_TEXT(file_text(format("%s/a/b/f", start_folder)));
}

static int enter_folder(void *path)
{
	umask(077);
	return chdir(path);
}

static void *enter_folder_in_thread(void *path)
{
	SHOW(enter_folder(path));
	return NULL;
}

CASE(cwd_and_umask_are_shared_by_threads)
{
	MUST(mkdir("d", 0755));
	pthread_join(start_thread(enter_folder_in_thread, "d"), NULL);
	SHOW_TEXT(working_folder());
	SHOW_OCTAL(umask(0));
}

CASE(cwd_and_umask_follow_clone_fs)
{
	static const int sharing[] = {0, CLONE_VM | CLONE_VFORK, CLONE_FILES, CLONE_FS};
	char *stack = malloc(STACK_BYTES), *stack_top = stack + STACK_BYTES;
	MUST(mkdir("d", 0755));
	for (size_t i = 0; i < COUNT_OF(sharing); i++) {
		heading(format("flags %#x", sharing[i]));
		SHOW_TEXT(wait_for(MUST(clone(enter_folder, stack_top, sharing[i] | SIGCHLD, "d"))));
		SHOW_TEXT(working_folder());
		SHOW_OCTAL(umask(022));
	}
}

CASE(cwd_is_copied_at_the_moment_of_fork)
{
	struct gate parent_moved = new_gate();
	MUST(mkdir("d", 0755));
	pid_t child = start_child();
	if (child == 0) {
		await_gate(parent_moved);
		SHOW_TEXT(working_folder());
		SHOW_OCTAL(umask(0));
		finish();
	}
	MUST(enter_folder("d"));
	open_gate(parent_moved);
	SHOW_TEXT(wait_for(child));
}
