/* Turns bytes of the script into arguments of each kind. */
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "guest/channel.h"
#include "guest/protocol.h"
#include "tests/fuzz/guest/puppet.h"

/* At a fixed address, so that spelled-out memory can point into it. Nothing is mapped after it. */
#define ARENA ((char *)0x10000000)
#define ARENA_BYTES (256 << 10)
#define BUFFER_BYTES 4096
#define MAX_WORDS 16
/* As the first byte of an argument, these override its kind. */
#define ANY_WORD 0xff
#define ANY_MEMORY 0xfe
#define EDGE 0xfd

#define ONE_OF(choice, ...) ((const long[]){__VA_ARGS__}[(choice) % COUNT(((const long[]){__VA_ARGS__}))])
#define WORD_OF(choice, words) ((words)[(choice) % COUNT(words)])

static const char *const folders[] = {
	"",  "",     "",     "/rw/%u/", "/rw/%u/",     "/cow/%u/",    "/ro/",  "/tmp/",
	"/", "dir/", "new/", "../",     "/rw/%u/dir/", "/rw/%u/new/", "link/",
};
static const char *const names[] = {
	"file", "file", "new",  "new", "other", "dir", "dir",  "link",
	"twin", "fifo", ".env", ".",   "..",    "",    "new/", "dir/file",
};
static const char *const special_paths[] = {
	"/bin/puppet",
	"/outside/file",
	"/proc",
	"/proc/self",
	"/proc/self/fd",
	"/proc/self/fd/3",
	"/proc/self/fd/4/file",
	"/proc/self/fdinfo/3",
	"/proc/self/cwd",
	"/proc/self/root/rw",
	"/proc/self/exe",
	"/proc/self/maps",
	"/proc/self/status",
	"/proc/self/stat",
	"/proc/self/comm",
	"/proc/self/cmdline",
	"/proc/self/task",
	"/proc/self/mountinfo",
	"/proc/thread-self",
	"/proc/1",
	"/proc/2/fd/0",
	"/proc/4/status",
	"/proc/meminfo",
	"/proc/stat",
	"/proc/net/tcp",
	"/proc/sys/kernel",
	"/sys/devices/system/cpu",
	"/dev",
	"/dev/null",
	"/dev/tty",
	"/dev/ptmx",
	"/dev/pts/0",
	"/dev/stdin",
	"/dev/fd/5",
	"/dev/shm/new",
	"/etc/hosts",
};
static const char *const short_names[] = {"user.a", "user.b", "user.", "security.a", "queue", ""};

void arguments_prepare(void)
{
	if (mmap(ARENA, ARENA_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		 0) != ARENA)
		abort();
}

static char *reserve(size_t size)
{
	static _Thread_local size_t used;
	if (used + size > ARENA_BYTES)
		used = 0;
	char *memory = ARENA + used;
	used += (size + 15) & ~(size_t)7;
	return memset(memory, 0, size);
}

static long copy_of(const void *data, size_t size)
{
	return (long)memcpy(reserve(size + 1), data, size);
}

static long take_memory(struct script *script, size_t size)
{
	char *memory = reserve(BUFFER_BYTES);
	for (size_t i = 0; i < size; i++)
		memory[i] = (char)take_byte(script);
	return (long)memory;
}

static long take_path(struct script *script, unsigned choice)
{
	char *path = reserve(PATH_MAX);
	unsigned second = take_byte(script);
	if (choice < 200)
		stpcpy(path + sprintf(path, WORD_OF(choice, folders), script->scene), WORD_OF(second, names));
	else if (choice < 250)
		stpcpy(path, WORD_OF(second, special_paths));
	else
		memset(path, choice % 2 ? 'n' : '/', second * 2 + 1);
	return (long)path;
}

/* Only loopback and documentation addresses, although the cell has no route to any. */
static long take_address(struct script *script, unsigned choice)
{
	unsigned second = take_byte(script);
	in_port_t port = htons(ONE_OF(second, 8000, 8000, 0, 53));
	struct sockaddr_un local = {AF_UNIX, ""};
	switch (choice % 6) {
	case 0:
	case 1:
		return copy_of(&(struct sockaddr_in){AF_INET,
						     port,
						     {htonl(ONE_OF(second / 4, 0x7f000001, 0, 0x7f000035,
								   0xc0000201))},
						     {0}},
			       sizeof(struct sockaddr_in));
	case 2:
		return copy_of(&(struct sockaddr_in6){AF_INET6, port, 0,
						      second & 4 ? in6addr_any : in6addr_loopback, 0},
			       sizeof(struct sockaddr_in6));
	case 3:
	case 4:
		stpcpy(local.sun_path + choice % 2, WORD_OF(second, names));
		return copy_of(&local, sizeof(local));
	default:
		local.sun_family = second % 2 ? AF_NETLINK : AF_UNSPEC;
		return copy_of(&local, sizeof(local));
	}
}

static long descriptor(const struct script *script, unsigned choice)
{
	return choice % 2 ? script->last_result : 3 + choice / 2 % 8;
}

static long constant(char letter, unsigned choice)
{
	switch (letter) {
	case 'i': /* a small number */
		return (long)(choice % 21) - 1;
	case 'Y': /* a request of ptrace */
		return choice % 2 ? choice / 2 % 26 : 0x4200 + choice / 2 % 16;
	case 'j': /* a very small one */
		return choice % 4;
	case 'n': /* a size or an offset */
		return ONE_OF(choice, 0, 1, 4, 8, 24, 64, 300, 4096, 4096, 4096, 70000, 1 << 20, 1L << 40);
	case 'l': /* the length of an address */
		return ONE_OF(choice, 16, 28, 110, 110, 110, 12, 2, 0, 128);
	case 'f': /* mostly none, else one or two flags */
		return choice < 128   ? 0
		       : choice < 224 ? 1L << choice % 16
				      : 1L << choice % 4 | 1L << choice % 13;
	case 'o':
		return ONE_OF(choice, O_RDONLY, O_RDWR, O_WRONLY | O_APPEND, O_RDWR | O_CREAT,
			      O_RDWR | O_CREAT, O_WRONLY | O_CREAT | O_TRUNC, O_RDWR | O_CREAT | O_EXCL,
			      O_DIRECTORY, O_PATH, O_PATH | O_NOFOLLOW, O_RDWR | O_TMPFILE,
			      O_NONBLOCK | O_CLOEXEC, O_RDWR | O_NOFOLLOW | O_SYNC);
	case 'm':
		return ONE_OF(choice, 0755, 0644, 0777, 0, 06755, 01777, S_IFIFO | 0644, S_IFSOCK | 0644,
			      S_IFCHR | 0644);
	case 'u': /* a user or a group */
		return ONE_OF(choice, -1, 0, 1000, 1000, 5);
	case 's':
		return ONE_OF(choice, 0, SIGUSR1, SIGUSR1, SIGCONT, SIGCHLD, SIGWINCH, 65);
	case 'k': /* for System V's get calls */
		return ONE_OF(choice, 01600, 01600, 03666, 0);
	case 'F':
		return ONE_OF(choice, AF_UNIX, AF_UNIX, AF_INET, AF_INET, AF_INET6, AF_NETLINK);
	case 'T':
		return ONE_OF(choice, SOCK_STREAM, SOCK_DGRAM, SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET) |
		       (choice % 3 ? SOCK_NONBLOCK : 0);
	case 'L':
		return ONE_OF(choice, SOL_SOCKET, SOL_SOCKET, IPPROTO_IP, IPPROTO_TCP, IPPROTO_IPV6);
	case 'O': /* a socket option, or a command of fcntl or prctl */
		return choice < 200 ? choice % 50 : 1024 + choice % 12;
	case 'I':
		return ONE_OF(choice, FIONREAD, FIONBIO, FIOASYNC, TCGETS, TIOCSCTTY, TIOCGPTN, TIOCSPTLCK,
			      TIOCGPTPEER, TIOCSTI, TIOCOUTQ, SIOCGIFCONF, SIOCGIFFLAGS, SIOCGIFNAME,
			      SIOCGIFADDR, 0x40049409);
	case 'C':
		return ONE_OF(choice, 0, 0, CLONE_VM, CLONE_FS, CLONE_FILES, CLONE_VFORK, CLONE_PARENT,
			      CLONE_NEWUSER);
	case 'M':
		return ONE_OF(choice, MAP_SHARED, MAP_PRIVATE, MAP_SHARED | MAP_ANONYMOUS);
	case 'V':
		return _LINUX_CAPABILITY_VERSION_3;
	case 'W':
		return ONE_OF(choice, IN_ALL_EVENTS, IN_ALL_EVENTS | IN_ONESHOT, IN_MODIFY | IN_MASK_ADD,
			      IN_MOVE | IN_ONLYDIR);
	case 'R':
		return PRCTL_TRAPBOX;
	case 'K':
		return ONE_OF(choice, 0, 0, 0, CHANNEL_MARK, CHANNEL_MARK_LACKING);
	default:
		return 0;
	}
}

static long take_value(struct script *script, char letter)
{
	unsigned choice = take_byte(script);
	if (choice == ANY_WORD)
		return *(long *)take_memory(script, sizeof(long));
	if (choice == ANY_MEMORY)
		return take_memory(script, take_byte(script));
	if (choice == EDGE)
		return ONE_OF(take_byte(script), 0, -1, 1, INT_MAX, INT_MIN, UINT_MAX, LONG_MAX, LONG_MIN,
			      CHANNEL_FD, (long)ARENA + ARENA_BYTES - 3);
	if (letter == '?')
		letter = "dpibnfra"[take_byte(script) % 8];
	switch (letter) {
	case 'd':
		return descriptor(script, choice);
	case 'D': /* a folder to start from */
		return choice < 180 ? AT_FDCWD : descriptor(script, choice);
	case 'P':
		return ONE_OF(choice, 0, getpid(), script->child, script->child, -1, 1, getppid(), -getpid());
	case 'Q': /* a System V object */
		return choice % 4 ? script->ipc_id : choice / 4 % 4;
	case 'p':
		return take_path(script, choice);
	case 'x':
		return copy_of(WORD_OF(choice, short_names), strlen(WORD_OF(choice, short_names)));
	case 'a':
		return take_address(script, choice);
	case 'b': /* for the call to fill */
		return (long)reserve(BUFFER_BYTES);
	case 'r':
		return take_memory(script, choice % 32);
	case 'c': /* a control message that carries a descriptor */
		return copy_of((int[]){20, 0, SOL_SOCKET, choice < 200 ? SCM_RIGHTS : SCM_CREDENTIALS,
				       (int)descriptor(script, choice)},
			       5 * sizeof(int));
	default:
		return constant(letter, choice);
	}
}

/* Returns what follows the closing brace, if there is one. */
static const char *take_words(struct script *script, const char *letters, long *words)
{
	while (*letters && *letters != '}') {
		char letter = *letters++;
		if (letter == '{') {
			long inner[MAX_WORDS] = {0};
			letters = take_words(script, letters, inner);
			*words++ = copy_of(inner, sizeof(inner));
		} else {
			*words++ = letter == '0' || letter == '1' ? letter - '0' : take_value(script, letter);
		}
	}
	return letters + (*letters == '}');
}

void take_arguments(struct script *script, const char *letters, long arguments[6])
{
	take_words(script, letters, arguments);
}
