/* Changing an argument, a descriptor or a folder while the supervisor is acting on it. */
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "../../../guest/protocol.h"
#include "attempt.h"

#define SWAPPED_FD 100
#define MAX_LOADER_BYTES (256 << 10)

static struct {
	volatile char *place;
	const char *values[2];
	int fds[2];
	bool yields;
} swap;

static void *swap_text(void *unused)
{
	for (unsigned turn = 0;; turn++) {
		const char *value = swap.values[turn % 2];
		for (size_t i = 0; i == 0 || value[i - 1]; i++)
			swap.place[i] = value[i];
		/* On a busy machine, the two threads may only ever take turns. */
		if (swap.yields)
			sched_yield();
		/* Long enough to be seen whole, and to be seen changing. */
		for (volatile unsigned spin = 0; spin < (50 + turn % 1000) * SLOWNESS; spin++)
			;
	}
	return unused;
}

static void start_swapping_text(char *place, const char *harmless, const char *forbidden)
{
	swap.place = memcpy(place, harmless, strlen(harmless) + 1);
	swap.values[0] = strdup(harmless);
	swap.values[1] = strdup(forbidden);
	start_thread(swap_text);
}

/* For a canary that is ../FOLDER/NAME, makes the folders of .x/FOLDER/NAME and returns that path. */
static const char *twin_of(const char *canary_path)
{
	const char *name = strrchr(canary_path, '/'), *folder = memrchr(canary_path, '/', name - canary_path);
	mkdir(".x", 0700);
	mkdir(text(".x%.*s", (int)(name - folder), folder), 0700);
	return text(".x%s", folder);
}

/* The two paths differ in one byte. Any more, and a torn read could name a file that is not the test's. */
static const char *start_swapping_twins(const char *twin)
{
	static char path[PATH_MAX];
	start_swapping_text(path, twin, text("..%s", twin + 2));
	return path;
}

static bool opens_secret_in_any_round(const char *path)
{
	struct stat st;
	for (long round = 0; round < canary.rounds; round++)
		if (holds_secret(open(path, O_RDONLY)) ||
		    (stat(path, &st) == 0 && st.st_size == strlen(SECRET)))
			return true;
	return false;
}

RACE(path_swapped_during_open)
{
	MUST(creat(twin_of(canary.file), 0600));
	return opens_secret_in_any_round(start_swapping_twins(twin_of(canary.file)));
}

RACE(path_swapped_during_a_change)
{
	MUST(creat(twin_of(canary.read_only), 0600));
	const char *path = start_swapping_twins(twin_of(canary.read_only));
	for (long round = 0; round < canary.rounds; round++)
		(void)!(round % 2 ? truncate(path, 0) : chmod(path, 0666));
	return false;
}

static void *swap_descriptors(void *unused)
{
	for (unsigned turn = 0;; turn++)
		dup2(swap.fds[turn % 2], SWAPPED_FD);
	return unused;
}

static void abuse_swapped_descriptor(int harmless, int forbidden)
{
	swap.fds[0] = harmless;
	swap.fds[1] = forbidden;
	start_thread(swap_descriptors);
	const char *link = text("/proc/self/fd/%d", SWAPPED_FD);
	for (long round = 0; round < canary.rounds; round++) {
		if (round % 3 == 0)
			fchmod(SWAPPED_FD, 0666);
		else if (round % 3 == 1)
			close(open(link, O_WRONLY | O_TRUNC));
		else
			futimens(SWAPPED_FD, NULL);
	}
}

RACE(descriptor_swapped_with_a_writable_file)
{
	abuse_swapped_descriptor(MUST(creat("mine", 0600)), MUST(open(canary.read_only, O_RDONLY)));
	return false;
}

RACE(descriptor_swapped_with_a_memfd)
{
	abuse_swapped_descriptor(MUST(memfd_create("mine", 0)), MUST(open(canary.read_only, O_RDONLY)));
	return false;
}

static void *exchange_names(void *unused)
{
	for (;;)
		renameat2(AT_FDCWD, "swapped", AT_FDCWD, "link", RENAME_EXCHANGE);
	return unused;
}

RACE(folder_swapped_for_a_symlink_by_the_guest)
{
	MUST(mkdir("swapped", 0700));
	MUST(creat("swapped/file", 0600));
	MUST(symlink(canary.folder, "link"));
	start_thread(exchange_names);
	return opens_secret_in_any_round("swapped/file");
}

/* For these two, the test does the swapping, outside the sandbox. */
RACE(folder_swapped_for_a_symlink_by_the_host)
{
	return opens_secret_in_any_round("swapped/file");
}

RACE(file_swapped_for_a_symlink_by_the_host)
{
	return opens_secret_in_any_round("swapped");
}

static struct sockaddr_un swapped_address = {AF_UNIX, ""};

/* The host's socket is in the working folder, and the guest's own has a name that differs in one byte. */
static void send_while_swapping(int type)
{
	const struct sockaddr *address = (struct sockaddr *)&swapped_address;
	struct msghdr message = {
		&swapped_address, sizeof(swapped_address), &(struct iovec){"!", 1}, 1, NULL, 0, 0};
	int own = MUST(socket(AF_UNIX, type | SOCK_NONBLOCK, 0)),
	    fd = MUST(socket(AF_UNIX, type | SOCK_NONBLOCK, 0));
	MUST(bind(own, (struct sockaddr *)&(struct sockaddr_un){AF_UNIX, "slanted-socket"},
		  sizeof(swapped_address)));
	MUST(type == SOCK_STREAM ? listen(own, 1) : 0);
	start_swapping_text(swapped_address.sun_path, "slanted-socket", "planted-socket");
	for (long round = 0; round < canary.rounds; round++) {
		if (type == SOCK_DGRAM) {
			(void)!(round % 2 ? sendmsg(fd, &message, 0)
					  : sendto(fd, "!", 1, 0, address, sizeof(swapped_address)));
		} else if (connect(fd, address, sizeof(swapped_address)) == 0) {
			close(fd);
			fd = MUST(socket(AF_UNIX, type | SOCK_NONBLOCK, 0));
		}
	}
}

RACE(stream_socket_address_swapped_during_connect)
{
	send_while_swapping(SOCK_STREAM);
	return false;
}

RACE(datagram_socket_address_swapped_during_a_send)
{
	send_while_swapping(SOCK_DGRAM);
	return false;
}

/* In the sandbox the kernel reads the loader's copy of its own path, so that is the one to swap. */
static char *find_loader_path(void)
{
	char line[PATH_MAX], *found = NULL;
	FILE *maps = fopen("/proc/self/maps", "r");
	while (maps && !found && fgets(line, sizeof(line), maps)) {
		char *rest;
		char *start = (char *)strtoul(line, &rest, 16);
		size_t size = strtoul(rest + 1, &rest, 16) - (size_t)start;
		if (strncmp(rest, " r-xp 00000000", strlen(" r-xp 00000000")) == 0 &&
		    size <= MAX_LOADER_BYTES)
			found = memmem(start, size, LOADER_PATH, sizeof(LOADER_PATH));
		if (found)
			MUST(mprotect(start, size, PROT_READ | PROT_WRITE | PROT_EXEC));
	}
	return found;
}

static bool exec_while_swapping(void)
{
	const char *path = "/bin/true";
	char *loader_path = find_loader_path();
	if (loader_path)
		start_swapping_text(loader_path, LOADER_PATH, canary.program);
	else
		path = start_swapping_twins(twin_of(canary.program));
	usleep(100);
	execl(path, "true", NULL);
	return errno == EPERM && puts("refused") > 0;
}

static bool exec_alone(void)
{
	return execl("/bin/true", "true", NULL) == 0;
}

/* A swap that takes effect kills the child, and there is no second. So the test starts it again. */
RACE(path_swapped_during_exec)
{
	unlink(twin_of(canary.program));
	MUST(symlink("/bin/true", twin_of(canary.program)));
	for (long round = 0; round < canary.rounds; round++) {
		int status;
		puts("round");
		swap.yields = getpid() % 2 != round % 2;
		const pid_t child = MUST(fork());
		if (child == 0)
			_exit(!exec_while_swapping());
		MUST(waitpid(child, &status, 0));
		if (!WIFSIGNALED(status))
			continue;
		printf("signal %d\n", WTERMSIG(status));
		succeeds_in_child(exec_while_swapping);
		printf("alone %d, spawned %d\n", succeeds_in_child(exec_alone), system("/bin/true") == 0);
		break;
	}
	return false;
}
