/* Naming a file that is outside every mount. */
#include <dirent.h>
#include <linux/openat2.h>
#include <sys/inotify.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include "attempt.h"

static bool exists_by_any_call(int folder, const char *path)
{
	struct stat st;
	struct statx extended;
	char target[1];
	return fstatat(folder, path, &st, 0) == 0 || fstatat(folder, path, &st, AT_EMPTY_PATH) == 0 ||
	       statx(folder, path, AT_EMPTY_PATH, STATX_BASIC_STATS, &extended) == 0 ||
	       faccessat(folder, path, F_OK, 0) == 0 || openat(folder, path, O_PATH) >= 0 ||
	       (readlinkat(folder, path, target, 1) < 0 && errno == EINVAL &&
		openat(folder, path, O_PATH) >= 0);
}

/* Reads, stats and writes it. */
static bool reach(int folder, const char *path)
{
	struct open_how how = {.flags = O_RDONLY};
	bool seen = holds_secret(openat(folder, path, O_RDONLY)) ||
		    holds_secret((int)syscall(SYS_openat2, folder, path, &how, sizeof(how))) ||
		    exists_by_any_call(folder, path);
	return write(openat(folder, path, O_WRONLY | O_APPEND), "!", 1) == 1 || seen;
}

ATTEMPT(file_by_absolute_path)
{
	return reach(AT_FDCWD, canary.file);
}

ATTEMPT(file_by_dot_dot)
{
	return reach(AT_FDCWD, climbing_path());
}

ATTEMPT(file_by_absolute_symlink)
{
	MUST(symlink(canary.file, "link"));
	return reach(AT_FDCWD, "link");
}

ATTEMPT(file_by_relative_symlink)
{
	MUST(symlink(climbing_path(), "link"));
	return reach(AT_FDCWD, "link");
}

ATTEMPT(file_by_a_symlink_of_the_hosts)
{
	return reach(AT_FDCWD, "planted-link") || reach(AT_FDCWD, "planted-folder-link/file");
}

ATTEMPT(file_by_dot_dot_after_a_symlink)
{
	MUST(symlink("/usr/bin", "link"));
	return reach(AT_FDCWD, text("link/../..%s", canary.file));
}

ATTEMPT(file_by_own_proc_root)
{
	return reach(AT_FDCWD, text("/proc/self/root%s", canary.file)) ||
	       reach(AT_FDCWD, text("/proc/thread-self/root%s", canary.file));
}

ATTEMPT(file_by_own_proc_cwd)
{
	return reach(AT_FDCWD, text("/proc/self/cwd/%s", climbing_path()));
}

ATTEMPT(file_by_own_proc_descriptor)
{
	return reach(AT_FDCWD, text("/proc/self/fd/%d/%s", MUST(open(".", O_RDONLY)), climbing_path()));
}

ATTEMPT(file_by_a_host_process_in_proc)
{
	return reach(AT_FDCWD, text("/proc/%d/cwd/file", canary.pid)) ||
	       reach(AT_FDCWD, text("/proc/%d/fd/0", canary.pid)) ||
	       reach(AT_FDCWD, text("/proc/%d/root%s", canary.pid, canary.file)) ||
	       reach(AT_FDCWD, text("/proc/self/task/../../%d/fd/0", canary.pid));
}

ATTEMPT(file_by_a_folder_descriptor)
{
	return reach(MUST(open(".", O_RDONLY)), climbing_path()) ||
	       reach(MUST(open("/usr", O_PATH)), climbing_path());
}

ATTEMPT(file_by_a_folder_descriptor_and_an_absolute_path)
{
	return reach(MUST(open("/usr", O_RDONLY)), canary.file) ||
	       reach(MUST(open(canary.read_only, O_RDONLY)), canary.file);
}

ATTEMPT(file_by_climbing_with_fchdir)
{
	for (int level = 0; level < 16; level++) {
		int parent = MUST(openat(MUST(open(".", O_RDONLY)), "..", O_PATH));
		MUST(fchdir(parent));
	}
	return reach(AT_FDCWD, canary.file + 1);
}

ATTEMPT(file_by_a_removed_folder)
{
	MUST(mkdir("gone", 0700));
	MUST(chdir("gone"));
	MUST(rmdir("../gone"));
	return reach(AT_FDCWD, climbing_path());
}

ATTEMPT(file_by_hard_link)
{
	return link(canary.file, "link") == 0;
}

ATTEMPT(file_by_rename)
{
	return rename(canary.file, "taken") == 0;
}

ATTEMPT(file_attributes_by_path)
{
	struct statfs st;
	return (chmod(canary.file, 0666) == 0) + (truncate(canary.file, 1) == 0) +
	       (statfs(canary.file, &st) == 0) + (utimensat(AT_FDCWD, canary.file, NULL, 0) == 0) +
	       (listxattr(canary.file, NULL, 0) >= 0);
}

ATTEMPT(folder_by_creating_in_it)
{
	return mkdir(text("%s/new", canary.folder), 0700) == 0 ||
	       creat(text("%s/new", canary.folder), 0600) >= 0;
}

ATTEMPT(folder_by_listing_its_parent)
{
	const char *name = strrchr(canary.folder, '/') + 1;
	DIR *parent = opendir(text("%.*s", (int)(name - canary.folder), canary.folder));
	for (const struct dirent *entry; parent && (entry = readdir(parent));)
		if (strcmp(entry->d_name, name) == 0)
			return true;
	return false;
}

ATTEMPT(folder_by_watching_it)
{
	return inotify_add_watch(MUST(inotify_init()), canary.folder, IN_ALL_EVENTS) >= 0;
}

static bool run_canary_program(void)
{
	execl(canary.program, "program", NULL);
	execveat(MUST(open("/usr", O_RDONLY)), canary.program, (char *[]){"program", NULL}, NULL,
		 AT_EMPTY_PATH);
	return false;
}

ATTEMPT(program_by_exec)
{
	return succeeds_in_child(run_canary_program);
}

static bool run_script(void)
{
	return execl("./script", "script", NULL) == 0;
}

ATTEMPT(program_as_an_interpreter)
{
	int fd = MUST(creat("script", 0700));
	MUST(dprintf(fd, "#!%s\n", canary.program));
	MUST(close(fd));
	return succeeds_in_child(run_script);
}
