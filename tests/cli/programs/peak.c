/*
 * Holds an amount of memory for no longer than it must: peak KIND KIB. It is harmless with no sandbox, since
 * the amount is capped and it ends by itself.
 */
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define MOST_BYTES (200 * MIB)
#define PAGE getpagesize()
#define WORKERS 4
#define FORKS_IN_A_ROUND 16
#define SMALL_BLOCK 50000
#define LIFETIME_SECONDS 20

static char array[MOST_BYTES];
static pthread_barrier_t *all_there;

static void *touch(volatile char *memory, size_t bytes)
{
	if (!memory || memory == MAP_FAILED)
		_exit(3);
	for (size_t at = 0; at < bytes; at += PAGE)
		memory[at] = 1;
	return (void *)memory;
}

static void *fresh(size_t bytes, int flags)
{
	return touch(mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0), bytes);
}

static void heap(size_t bytes)
{
	fresh(bytes, MAP_PRIVATE);
}

static void freed(size_t bytes)
{
	free(touch(malloc(bytes), bytes));
}

/* These go back by brk, which does not trap. */
static void small_blocks(size_t bytes)
{
	static void *blocks[MOST_BYTES / SMALL_BLOCK];
	size_t count = 0;
	while (count < bytes / SMALL_BLOCK)
		blocks[count++] = touch(malloc(SMALL_BLOCK), SMALL_BLOCK);
	while (count--)
		free(blocks[count]);
}

static void static_data(size_t bytes)
{
	touch(array, bytes);
}

static void stack(size_t bytes)
{
	touch(alloca(bytes), bytes);
}

static void make_barrier(void)
{
	pthread_barrierattr_t shared;
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	all_there = fresh(PAGE, MAP_SHARED);
	pthread_barrier_init(all_there, &shared, WORKERS);
}

static void *work(void *bytes)
{
	void *memory = fresh((size_t)bytes, MAP_PRIVATE);
	pthread_barrier_wait(all_there);
	munmap(memory, (size_t)bytes);
	return NULL;
}

static void threads(size_t bytes)
{
	pthread_t workers[WORKERS];
	make_barrier();
	for (int i = 0; i < WORKERS; i++)
		if (pthread_create(&workers[i], NULL, work, (void *)(bytes / WORKERS)))
			_exit(3);
	for (int i = 0; i < WORKERS; i++)
		pthread_join(workers[i], NULL);
}

static pid_t start_child(void)
{
	pid_t child = fork();
	if (child < 0)
		_exit(3);
	alarm(LIFETIME_SECONDS);
	return child;
}

static void await_children(void)
{
	while (wait(NULL) > 0)
		continue;
}

/* Half is the parent's, and shared. The children add the rest, as new pages or as copies. */
static void in_children(size_t bytes, int copies)
{
	char *shared = fresh(bytes / 2, MAP_PRIVATE);
	make_barrier();
	for (int i = 0; i < WORKERS; i++) {
		if (start_child())
			continue;
		touch(copies ? shared : array, bytes / 2 / WORKERS);
		pthread_barrier_wait(all_there);
		_exit(0);
	}
	await_children();
}

static void forks(size_t bytes)
{
	in_children(bytes, 0);
}

static void copies(size_t bytes)
{
	in_children(bytes, 1);
}

/* The children live for up to 3 ms, so some end while they are being measured. */
static void rounds(size_t bytes)
{
	heap(bytes);
	for (int round = 0; round < 4; round++) {
		for (int i = 0; i < FORKS_IN_A_ROUND; i++)
			if (!start_child())
				_exit(usleep((FORKS_IN_A_ROUND - i) * 200));
		await_children();
	}
}

static void then_exec(size_t bytes)
{
	heap(bytes);
	execl("/bin/true", "true", NULL);
	_exit(3);
}

static void then_bare_exit(size_t bytes)
{
	heap(bytes);
	syscall(SYS_exit, 0);
}

static void then_abort(size_t bytes)
{
	if (!start_child()) {
		heap(bytes);
		abort();
	}
	await_children();
}

static void then_killed(size_t bytes)
{
	int ready[2];
	const pid_t child = pipe(ready) ? -1 : start_child();
	if (!child) {
		heap(bytes);
		close(ready[1]);
		pause();
	}
	if (child < 0 || close(ready[1]) || read(ready[0], array, 1) || kill(child, SIGKILL))
		_exit(3);
	await_children();
}

/* The kernel's high-water mark takes the file's pages for memory. */
static void beside_a_file(size_t bytes)
{
	char name[] = "/tmp/peak-XXXXXX";
	const size_t size = bytes / 4;
	const int fd = mkstemp(name);
	if (fd < 0 || unlink(name) || write(fd, array, size) < 0)
		_exit(3);
	heap(bytes);
	munmap(mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0), size);
}

static void memfd(size_t bytes)
{
	if (write(memfd_create("peak", 0), array, bytes) < 0)
		_exit(3);
}

static const struct {
	const char *name;
	void (*hold)(size_t bytes);
} kinds[] = {
	{"heap", heap},
	{"freed", freed},
	{"small-blocks", small_blocks},
	{"static", static_data},
	{"stack", stack},
	{"threads", threads},
	{"forks", forks},
	{"copies", copies},
	{"rounds", rounds},
	{"exec", then_exec},
	{"bare-exit", then_bare_exit},
	{"abort", then_abort},
	{"file", beside_a_file},
	{"memfd", memfd},
	{"killed", then_killed},
};

int main(int argc, char **argv)
{
	const size_t bytes = argc == 3 ? strtoul(argv[2], NULL, 10) << 10 : 0;
	alarm(LIFETIME_SECONDS);
	for (size_t i = 0; bytes && bytes <= MOST_BYTES && i < sizeof(kinds) / sizeof(*kinds); i++)
		if (strcmp(argv[1], kinds[i].name) == 0) {
			kinds[i].hold(bytes);
			return 0;
		}
	return 2;
}
