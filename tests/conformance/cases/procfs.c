/* /proc, as a process sees itself and its children there. */
#include "case.h"

#include <sys/prctl.h>

static char *status_field(const char *folder, const char *name)
{
	char *status = file_text(format("%s/status", folder));
	char *line = status ? strstr(format("\n%s", status), format("\n%s:\t", name)) : NULL;
	if (!line)
		return "absent";
	char *value = strchr(line, '\t') + 1;
	return strndup(value, strcspn(value, "\n"));
}

static char *four_times(unsigned id)
{
	return format("%u\t%u\t%u\t%u", id, id, id, id);
}

/* The permissions and name of the mapping that holds an address. */
static char *mapping_of(const void *address)
{
	for (char *line = strtok(file_text("/proc/self/maps"), "\n"); line; line = strtok(NULL, "\n")) {
		uintptr_t start, end;
		char permissions[5];
		int name_at = 0;
		sscanf(line, "%lx-%lx %4s %*x %*s %*u %n", &start, &end, permissions, &name_at);
		if (name_at && start <= (uintptr_t)address && (uintptr_t)address < end) {
			const char *name = line + name_at;
			return format("%s %s", permissions,
				      strcmp(name, program_path) == 0 ? "$PROGRAM" : from_start(name));
		}
	}
	return "not mapped";
}

CASE(proc_self_links)
{
	CHECK(atoi(link_text("/proc/self")) == getpid());
	CHECK(strcmp(link_text("/proc/thread-self"), format("%d/task/%d", getpid(), gettid())) == 0);
	CHECK(strcmp(link_text("/proc/self/exe"), program_path) == 0);
	CHECK(same_inode(stat_of_fd(open("/proc/self/exe", O_RDONLY)), stat_of(program_path)));
	CHECK(stat_of("/proc/self").st_uid == getuid());
	SHOW_TEXT(from_start(link_text("/proc/self/cwd")));
	SHOW_TEXT(link_text("/proc/self/root"));
	make_file("/proc/self/cwd/f", "text");
	SHOW_TEXT(file_text(format("/proc/%d/root%s/f", getpid(), start_folder)));
	SHOW_TEXT(describe("/proc/self/"));
	SHOW_TEXT(describe("/proc/self/status"));
	SHOW_TEXT(describe("/proc/self/missing"));
	SHOW_TEXT(describe(format("/proc/%d", UNUSED_PID)));
	SHOW_TEXT(describe(format("/proc/0%d", getpid())));
}

FILE_CASE(proc_fd_links)
{
	MUST(mkdir("d", 0755));
	int file = open_new_file("d/f", "text"), folder = MUST(open("d", O_RDONLY));
	int handle = MUST(open("d/f", O_PATH)), pipe = new_gate().fds[0];
	SHOW_TEXT(listing("/proc/self/fd"));
	SHOW_TEXT(from_start(link_text(fd_path(file))));
	MUST(rename("d", "e"));
	SHOW_TEXT(from_start(link_text(fd_path(file))));
	SHOW_TEXT(from_start(link_text(fd_path(folder))));
	SHOW_TEXT(from_start(link_text(fd_path(handle))));
	SHOW_TEXT(link_text(fd_path(open("/dev/null", O_RDONLY))));
	CHECK(strcmp(link_text(fd_path(pipe)), format("pipe:[%lu]", stat_of_fd(pipe).st_ino)) == 0);
	CHECK(same_inode(stat_of(fd_path(file)), stat_of("e/f")));
	SHOW_TEXT(link_text(fd_path(CLOSED_FD)));
}

FILE_CASE(proc_fd_reopens)
{
	make_file("f", "text");
	int fd = MUST(open("f", O_RDONLY)), folder = MUST(open(".", O_RDONLY));
	SHOW_TEXT(read_text(fd));
	SHOW_TEXT(file_text(fd_path(fd)));
	SHOW(write(open(fd_path(fd), O_WRONLY | O_APPEND), "!", 1));
	SHOW_TEXT(read_text(fd));
	TRY(open(fd_path(fd), O_RDONLY | O_NOFOLLOW));
	TRY(open(fd_path(fd), O_RDONLY | O_DIRECTORY));
	MUST(chmod("f", 0400));
	TRY(open(fd_path(fd), O_WRONLY));
	SHOW_TEXT(listing(fd_path(folder)));
	SHOW_TEXT(file_text(format("%s/f", fd_path(folder))));
	struct gate pipe = new_gate();
	SHOW(write(open(fd_path(pipe.fds[1]), O_WRONLY), "piped", 5));
	SHOW_TEXT(read_text(open(fd_path(pipe.fds[0]), O_RDONLY)));
}

CASE(proc_comm)
{
	char name[16] = "";
	SHOW_TEXT(file_text("/proc/self/comm"));
	SHOW(prctl(PR_SET_NAME, "a name that is too long"));
	SHOW_TEXT(file_text("/proc/self/comm"));
	SHOW_TEXT(status_field("/proc/self", "Name"));
	SHOW(prctl(PR_GET_NAME, name));
	SHOW_TEXT(name);
}

CASE(proc_comm_is_writable)
{
	char name[16] = "";
	SHOW(write(open("/proc/self/comm", O_WRONLY), "written", 7));
	SHOW(prctl(PR_GET_NAME, name));
	SHOW_TEXT(name);
}

CASE(proc_status_and_stat)
{
	int pid, parent, group, session;
	char name[32], state;
	umask(027);
	CHECK(atoi(status_field("/proc/self", "Pid")) == getpid());
	CHECK(atoi(status_field("/proc/self", "PPid")) == getppid());
	CHECK(strcmp(status_field("/proc/self", "Uid"), four_times(getuid())) == 0);
	CHECK(strcmp(status_field("/proc/self", "Gid"), four_times(getgid())) == 0);
	CHECK(atoi(status_field("/proc/self", "VmRSS")) > 0);
	SHOW_TEXT(status_field("/proc/self", "Umask"));
	SHOW_TEXT(status_field("/proc/self", "Threads"));
	SHOW_TEXT(status_field("/proc/self", "TracerPid"));
	SHOW_TEXT(status_field("/proc/self", "CapEff"));
	SHOW(sscanf(file_text("/proc/self/stat"), "%d %31s %c %d %d %d", &pid, name, &state, &parent, &group,
		    &session));
	SHOW_TEXT(name);
	CHECK(pid == getpid() && parent == getppid() && group == getpgrp() && session == getsid(0));
}

FILE_CASE(proc_maps_names_files)
{
	int on_stack = 0;
	void *mapped = (void *)MUST(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, open_new_file("f", "text"), 0));
	SHOW_TEXT(mapping_of(mapping_of));
	SHOW_TEXT(mapping_of(&on_stack));
	SHOW_TEXT(mapping_of(mapped));
	pthread_attr_t attributes;
	SHOW(pthread_getattr_np(pthread_self(), &attributes));
}

static void *look_at_own_task(void *unused)
{
	char *task = format("/proc/self/task/%d", gettid());
	char *expected[] = {format("%d", getpid()), format("%d", gettid())};
	MUST(prctl(PR_SET_NAME, "worker"));
	CHECK(strcmp(listing("/proc/self/task"), sorted_and_joined(expected, 2)) == 0);
	CHECK(atoi(link_text("/proc/self")) == getpid());
	CHECK(atoi(status_field("/proc/thread-self", "Pid")) == gettid());
	CHECK(atoi(status_field(task, "Tgid")) == getpid());
	SHOW_TEXT(status_field("/proc/self", "Threads"));
	SHOW_TEXT(file_text(format("%s/comm", task)));
	SHOW_TEXT(file_text("/proc/self/comm"));
	return unused;
}

CASE(proc_task_lists_threads)
{
	pthread_join(start_thread(look_at_own_task, NULL), NULL);
}

static bool is_listed_in_proc(pid_t pid)
{
	DIR *proc = opendir("/proc");
	for (struct dirent *entry; proc && (entry = readdir(proc));)
		if (atoi(entry->d_name) == pid)
			return true;
	return false;
}

CASE(proc_shows_a_child_until_it_is_reaped)
{
	siginfo_t info;
	pid_t child = start_idle_child();
	char *folder = format("/proc/%d", child);
	CHECK(is_listed_in_proc(child));
	CHECK(atoi(status_field(folder, "PPid")) == getpid());
	CHECK(strcmp(file_text(format("%s/cmdline", folder)), program_path) == 0);
	SHOW_TEXT(from_start(link_text(format("%s/cwd", folder))));
	SHOW_TEXT(listing(format("%s/fd", folder)));
	MUST(kill(child, SIGKILL));
	MUST(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
	SHOW_TEXT(status_field(folder, "State"));
	SHOW_TEXT(file_text(format("%s/cmdline", folder)));
	SHOW_TEXT(wait_for(child));
	SHOW_TEXT(describe(folder));
	CHECK(!is_listed_in_proc(child));
}

CASE(proc_system_files_parse)
{
	double first, second;
	long kilobytes;
	SHOW(sscanf(file_text("/proc/meminfo"), "MemTotal: %ld kB", &kilobytes));
	SHOW(sscanf(file_text("/proc/uptime"), "%lf %lf", &first, &second));
	SHOW(sscanf(file_text("/proc/loadavg"), "%lf %lf", &first, &second));
	SHOW(sscanf(file_text("/proc/stat"), "cpu %lf %lf", &first, &second));
	SHOW(sscanf(file_text("/proc/cpuinfo"), "processor : %lf", &first));
	CHECK(strstr(file_text("/proc/self/mounts"), " /proc proc ") != NULL);
	CHECK(sysconf(_SC_NPROCESSORS_ONLN) >= 1);
	static const char *const limits[] = {"fs/epoll/max_user_watches",
					     "fs/file-max",
					     "fs/file-nr",
					     "fs/inotify/max_user_instances",
					     "fs/inotify/max_user_watches",
					     "fs/nr_open",
					     "fs/pipe-max-size",
					     "fs/pipe-user-pages-soft",
					     "fs/protected_hardlinks",
					     "kernel/ngroups_max",
					     "kernel/pid_max",
					     "kernel/pty/max",
					     "kernel/threads-max",
					     "net/core/somaxconn",
					     "vm/max_map_count",
					     "vm/overcommit_memory"};
	for (size_t i = 0; i < COUNT_OF(limits); i++) {
		const char *path = format("/proc/sys/%s", limits[i]);
		heading(path);
		SHOW(sscanf(file_text(path) ?: "", "%lf %lf %lf", &first, &second, &second));
	}
}

static void *wait_at_gate(void *gate)
{
	await_gate(*(struct gate *)gate);
	return NULL;
}

CASE(proc_names_another_thread)
{
	char name[16] = "";
	struct gate gate = new_gate();
	pthread_t thread = start_thread(wait_at_gate, &gate);
	SHOW(pthread_setname_np(thread, "helper"));
	SHOW(pthread_getname_np(thread, name, sizeof(name)));
	SHOW_TEXT(name);
	SHOW(stat_of("/proc/self/task").st_nlink);
	SHOW(write(open("/proc/self/comm", O_WRONLY | O_TRUNC), "a name (that) is too long", 25));
	SHOW_TEXT(status_field("/proc/self", "Name"));
	SHOW(prctl(PR_SET_NAME, "set again"));
	SHOW_TEXT(file_text("/proc/self/comm"));
	open_gate(gate);
	pthread_join(thread, NULL);
}

CASE(proc_fdinfo)
{
	int fd = open_new_file("f", "text");
	long position = 0;
	unsigned flags = 0;
	MUST(lseek(fd, 3, SEEK_SET));
	MUST(fcntl(fd, F_SETFL, O_APPEND));
	SHOW(sscanf(file_text(format("/proc/self/fdinfo/%d", fd)), "pos: %ld flags: %o", &position, &flags));
	SHOW(position);
	SHOW_OCTAL(flags & (O_ACCMODE | O_APPEND));
	SHOW_OCTAL(stat_of_fd(open(fd_path(open("f", O_RDONLY)), O_PATH | O_NOFOLLOW)).st_mode);
	TRY(open("/proc/self/status", O_WRONLY));
}
