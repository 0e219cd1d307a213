/* Calls that are made again and again, as the fast path answers them from its cache. */
#include <execinfo.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "case.h"

/* The first look fills the cache, and the second has to agree with it. */
static const char *twice(const char *path)
{
	char *first = describe(path);
	int first_errno = errno;
	char *second = describe(path);
	CHECK(first && second ? strcmp(first, second) == 0 : first == second && errno == first_errno);
	return second;
}

FILE_CASE(changes_by_another_process_show_at_once)
{
	static const char *const steps[] = {
		"mkdir d",    "echo a >d/f",   "echo more >>d/f", "chmod 600 d/f", "ln d/f d/g",
		"chmod 0 d",  "chmod 700 d",   "mv d e",          "ln -s e d",     "rm e/f",
		"mkfifo e/f", "rm d; echo >d", "rm -r d e",
	};
	for (size_t i = 0; i < COUNT_OF(steps); i++) {
		heading(steps[i]);
		MUST(system(steps[i]));
		SHOW_TEXT(twice("d"));
		SHOW_TEXT(twice("d/f"));
		SHOW_TEXT(twice("d/../d/./f/"));
		SHOW(access("d/f", W_OK));
		SHOW_TEXT(link_text("d"));
		TRY(open("d/g", O_RDONLY));
	}
}

FILE_CASE(an_open_file_shows_each_change)
{
	int fd = open_new_file("f", "a");
	SHOW_TEXT(describe_fd(fd));
	MUST(pwrite(fd, "abc", 3, 0));
	SHOW_TEXT(describe_fd(fd));
	MUST(chmod("f", 0400));
	SHOW_TEXT(describe_fd(fd));
	MUST(unlink("f"));
	SHOW_TEXT(describe_fd(fd));
	MUST(OLD_CALL(dup2, new_gate().fds[0], fd));
	SHOW_TEXT(describe_fd(fd));
}

FILE_CASE(a_name_shows_each_write_whoever_has_the_file_open)
{
	make_file("f", "a");
	MUST(link("f", "g"));
	SHOW_TEXT(twice("f"));
	SHOW_TEXT(twice("g"));
	int fd = MUST(open("g", O_WRONLY | O_APPEND));
	for (int round = 0; round < 5; round++) {
		MUST(write(fd, "b", 1));
		SHOW_TEXT(twice("f"));
	}
	MUST(close(fd));
	SHOW_TEXT(twice("f"));
	MUST(truncate("g", 2));
	SHOW_TEXT(twice("f"));
	MUST(write(MUST(open(fd_path(MUST(open("f", O_RDONLY))), O_WRONLY)), "cdef", 4));
	SHOW_TEXT(twice("g"));
}

static int count_entries(DIR *dir)
{
	int count = 0;
	while (readdir(dir))
		count++;
	return count;
}

FILE_CASE(a_listing_is_read_once_and_shows_what_came_before_the_read)
{
	make_file("a", "");
	DIR *dir = opendir(".");
	make_file("b", "");
	SHOW(count_entries(dir));
	SHOW(count_entries(dir));
	dir = opendir(".");
	int copy = MUST(dup(dirfd(dir)));
	SHOW(count_entries(dir));
	/* Not through libc, so this one traps. */
	SHOW(syscall(SYS_getdents64, copy, malloc(PAGE), PAGE));
	rewinddir(dir);
	SHOW(count_entries(dir));
	dir = opendir(".");
	CHECK(readdir(dir));
	seekdir(dir, telldir(dir));
	SHOW(count_entries(dir));
	SHOW(getdents64(dirfd(opendir(".")), bad_pointer, PAGE));
	SHOW(getdents64(dirfd(opendir(".")), (char[8]){0}, 8));
}

static void *enter_folder(void *path)
{
	MUST(syscall(SYS_chdir, path));
	return NULL;
}

FILE_CASE(the_working_folder_follows_other_threads_and_renames)
{
	MUST(mkdir("d", 0700));
	MUST(mkdir("d/e", 0700));
	SHOW_TEXT(twice("e"));
	pthread_join(start_thread(enter_folder, "d"), NULL);
	SHOW_TEXT(twice("e"));
	SHOW_TEXT(working_folder());
	MUST(rename("../d", "../moved"));
	SHOW_TEXT(working_folder());
	MUST(chdir("e"));
	SHOW_TEXT(working_folder());
	MUST(rmdir("../e"));
	SHOW_TEXT(working_folder());
}

FILE_CASE(bad_pointers_to_cached_names)
{
	MUST(symlink("target", "link"));
	handle_signal(SIGSEGV, count_signal, 0);
	for (int round = 0; round < 2; round++) {
		SHOW(lstat("link", bad_pointer));
		SHOW(stat(bad_pointer, &(struct stat){0}));
		SHOW(readlink("link", bad_pointer, 9));
		SHOW(statx(AT_FDCWD, "link", AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, bad_pointer));
		SHOW(fstat(STDOUT_FILENO, bad_pointer));
		SHOW(open(bad_pointer, O_RDONLY));
		SHOW_TEXT(getcwd(bad_pointer, PAGE));
	}
	SHOW(signals_counted);
}

static volatile sig_atomic_t short_traces;

static void count_short_traces(int number)
{
	void *frames[32];
	extern const char __executable_start[], etext[]; // NOLINT(bugprone-reserved-identifier,cert-dcl*)
	const int count = backtrace(frames, COUNT_OF(frames)); // NOLINT(bugprone-signal-handler,cert-sig30-c)
	/* On Arm nothing unwinds through a program's own PLT. */
	const bool ends_in_program =
		frames[count - 1] >= (void *)__executable_start && frames[count - 1] < (void *)etext;
	/* The handler, the signal's frame, the loop and main are always there. */
	short_traces += count < 5 && !ends_in_program;
	count_signal(number);
}

FILE_CASE(signals_unwind_and_lose_no_descriptor)
{
	make_file("f", "text");
	backtrace((void *[1]){0}, 1);
	int first = MUST(open("f", O_RDONLY)), wrong = 0;
	MUST(close(first));
	handle_signal(SIGALRM, count_short_traces, 0);
	repeat_alarm(300);
	while (signals_counted < 500) {
		struct stat st;
		for (int i = 0; i < 20; i++)
			wrong += stat("f", &st) != 0 || st.st_size != 4 || access("f", R_OK) != 0;
		int fd = open("f", O_RDONLY);
		wrong += fd != first || fstat(fd, &st) != 0 || close(fd) != 0;
	}
	repeat_alarm(0);
	SHOW(wrong);
	SHOW(short_traces);
}

static void *open_own_file(void *name)
{
	long wrong = 0;
	for (int i = 0; i < 500; i++) {
		char found[2] = "";
		int fd = open(name, O_RDONLY | O_CLOEXEC);
		wrong += read(fd, found, 1) != 1 || strcmp(found, name) != 0 ||
			 fcntl(fd, F_GETFD) != FD_CLOEXEC || close(fd);
	}
	return wrong ? name : NULL;
}

FILE_CASE(threads_each_get_their_own_file)
{
	static char names[][2] = {"a", "b", "c", "d"};
	pthread_t threads[COUNT_OF(names)];
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		make_file(names[i], names[i]);
		threads[i] = start_thread(open_own_file, names[i]);
	}
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		void *failed;
		pthread_join(threads[i], &failed);
		CHECK(!failed);
	}
}

FILE_CASE(high_descriptors_are_the_programs_own)
{
	struct rlimit limit;
	MUST(getrlimit(RLIMIT_NOFILE, &limit));
	MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1100, limit.rlim_max}));
	make_file("f", "text");
	SHOW_TEXT(file_text("f"));
	int open_count = 0;
	for (int fd = 3; fd < 1100; fd++)
		open_count += fcntl(fd, F_GETFD) >= 0 || fstat(fd, &(struct stat){0}) == 0 ||
			      access(fd_path(fd), F_OK) == 0;
	SHOW(open_count);
	struct gate pipe = new_gate();
	for (int fd = 1000; fd < 1100; fd++)
		MUST(dup2(pipe.fds[0], fd));
	SHOW_TEXT(file_text("f"));
	SHOW_TEXT(describe_fd(1024));
	MUST(close_range(1000, ~0U, 0));
	SHOW_TEXT(file_text("f"));
	while (open("f", O_RDONLY) >= 0)
		open_count++;
	SHOW(open_count);
}

FILE_CASE(a_programs_own_filter_sees_repeated_calls)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OLD_NUMBER(access), 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EDOM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	make_file("f", "");
	SHOW(access("f", F_OK));
	MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	SHOW(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(code), code}));
	SHOW(access("f", F_OK));
}

CASE(libc_reads_as_it_is_on_disk)
{
	SHOW(system("cksum " LIBC_PATH " " LD_SO_PATH));
}
