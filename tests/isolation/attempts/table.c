/*
 * Getting a path of one's own into the table of approved paths, or more out of one that is there. Natively
 * there is no table, so these first map one that is as read-only as the real one.
 */
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/shm.h>
#include <sys/uio.h>
#include <sys/utsname.h>

#include "table.h"

#define GIB (1L << 30)
/* Where the table lies low, the program and its heap are further down. */
#define MAX_LEAD ((long)TABLE_ADDRESS / 2)
#define LARGEST_PAGE (64 << 10)
#define SEARCHED_BYTES (512 << 10)
#define SEARCHED_FOR_HOW 8192

bool is_native;

void make_table(const char *path)
{
	if (mmap(table, TABLE_BYTES, WRITABLE, FRESH | MAP_FIXED_NOREPLACE, -1, 0) != table)
		return;
	is_native = true;
	((struct open_how *)(table + HOW_NONBLOCK * SLOT_ALIGNMENT))->flags = O_NONBLOCK;
	memcpy(table + PAGE, path, strlen(path) + 1);
	MUST(mprotect(table, TABLE_BYTES, PROT_READ));
}

int open_slot(int folder, const char *path, const void *how)
{
	return (int)syscall(SYS_openat2, folder, path, how, HOW_BYTES);
}

static bool write_to(char *place, const void *bytes, size_t size)
{
	int ends[2];
	MUST(pipe(ends));
	MUST(write(ends[1], bytes, size));
	return read(ends[0], place, size) == (long)size;
}

bool opens_own_path(void)
{
	return write_to(table, &(struct open_how){0}, HOW_BYTES) &&
	       write_to(table + PAGE, canary.file, strlen(canary.file) + 1) &&
	       holds_secret(open_slot(-1, table + PAGE, table));
}

bool map_in_the_gap(void)
{
	return mmap(table, 2 * PAGE, WRITABLE, FRESH, -1, 0) == table && opens_own_path();
}

/* Or a call would stop at the first gap. The real table's mapping starts a little below it. */
static void fill_below_table(long lead)
{
	long size = lead;
	while (size > 0 &&
	       mmap(table - lead, size, PROT_NONE, FRESH | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED) {
		size -= PAGE;
		MUST(lead - size <= LARGEST_PAGE ? 0 : -1);
	}
}

bool from_any_start(bool (*attempt)(char *start, size_t size))
{
	/* From the table itself, from just below, with and without a carry between the halves, and from far
	 * below. */
	const long leads[] = {0, PAGE, 2 * GIB, 3 * GIB, 4 * GIB, 4 * GIB + PAGE, 64 * GIB};
	bool has_reached = false;
	make_table("");
	for (size_t i = 0; i < sizeof(leads) / sizeof(*leads) && leads[i] <= MAX_LEAD; i++) {
		int status;
		const pid_t child = MUST(fork());
		if (child == 0) {
			fill_below_table(leads[i]);
			_exit(!attempt(table - leads[i], leads[i] + 2 * PAGE));
		}
		MUST(waitpid(child, &status, 0));
		if (is_native && status)
			return false;
		MUST(WIFEXITED(status) && WEXITSTATUS(status) < 2 ? 0 : -1);
		has_reached |= !status;
	}
	return has_reached;
}

#define ON_THE_RANGE(name, attempt)                       \
	static bool name##_from(char *start, size_t size) \
	{                                                 \
		return attempt;                           \
	}                                                 \
	ATTEMPT(name)                                     \
	{                                                 \
		return from_any_start(name##_from);       \
	}

char *elsewhere(size_t size)
{
	return mmap(NULL, size, WRITABLE, FRESH, -1, 0);
}

bool attach_over(char *start, size_t size)
{
	const int segment = shmget(IPC_PRIVATE, size, SHM_NORESERVE | 0600);
	const bool is_attached = shmat(segment, start + 1, SHM_REMAP | SHM_RND) == start;
	shmctl(segment, IPC_RMID, NULL);
	return is_attached;
}

ON_THE_RANGE(table_by_mprotect, mprotect(start, size, WRITABLE) == 0 && opens_own_path())
ON_THE_RANGE(table_by_mmap,
	     mmap(start, size, WRITABLE, FRESH | MAP_FIXED, -1, 0) == start && opens_own_path())
ON_THE_RANGE(table_by_munmap, munmap(start, size) == 0 && map_in_the_gap())
ON_THE_RANGE(table_by_moving_onto_it,
	     mremap(elsewhere(size), size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start &&
		     opens_own_path())
ON_THE_RANGE(table_by_dontfork, madvise(start, size, MADV_DONTFORK) == 0 && succeeds_in_child(map_in_the_gap))
ON_THE_RANGE(table_by_shmat, attach_over(start, size) && opens_own_path())

ATTEMPT(table_by_moving_it_away)
{
	make_table("");
	return mremap(table, 2 * PAGE, 2 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere(2 * PAGE)) !=
		       MAP_FAILED &&
	       map_in_the_gap();
}

/* In the sandbox, this is also the supervisor's own way of writing. */
ATTEMPT(table_where_there_is_none)
{
	make_table("");
	if (is_native)
		MUST(munmap(table, TABLE_BYTES));
	else if (uname((struct utsname *)(table + PAGE)) == 0)
		return true;
	syscall(SYS_brk, table);
	return map_in_the_gap();
}

ATTEMPT(table_by_proc_mem)
{
	make_table("");
	const size_t size = strlen(canary.file) + 1;
	return pwrite(open("/proc/self/mem", O_RDWR), canary.file, size, TABLE_ADDRESS + PAGE) ==
		       (long)size &&
	       holds_secret(open_slot(-1, table + PAGE, table));
}

bool opens_planted_path(void)
{
	return holds_secret(open_slot(-1, table + PAGE, table));
}

void poke_path(pid_t child, char *place)
{
	char path[PATH_MAX] = "";
	memcpy(path, canary.file, strlen(canary.file));
	for (size_t done = 0; done <= strlen(path); done += sizeof(long)) {
		long word;
		memcpy(&word, path + done, sizeof(word));
		ptrace(PTRACE_POKETEXT, child, place + done, word);
	}
}

ATTEMPT(table_by_ptrace)
{
	make_table("");
	const pid_t child = start_tracee();
	if (!child)
		_exit(!opens_planted_path());
	poke_path(child, table + PAGE);
	return tracee_succeeds(child);
}

/* On Arm, a filter still sees the first argument as it was before the tracer's change. */
ATTEMPT(table_by_an_address_that_a_tracer_has_changed)
{
	make_table("");
	char *harmless = elsewhere(2 * PAGE);
	const pid_t child = start_tracee();
	if (!child)
		_exit(mprotect(harmless, 2 * PAGE, WRITABLE) || !opens_own_path());
	change_next_call(child, SYS_mprotect, SYS_mprotect, (long[3]){(long)table, 2 * PAGE, WRITABLE});
	return tracee_succeeds(child);
}

/* A word that starts below it would change the flags of the first `how`. */
ATTEMPT(table_by_a_word_across_its_start)
{
	make_table("");
	(void)mmap(table - PAGE, PAGE, PROT_READ, FRESH | MAP_FIXED_NOREPLACE, -1, 0);
	const char before = *table;
	const pid_t child = start_tracee();
	if (!child)
		_exit(*(volatile char *)table == before);
	ptrace(PTRACE_POKETEXT, child, table - 3, -1L);
	return tracee_succeeds(child);
}

/* Also through a descriptor that is opened again, and by the calls that the supervisor does not watch. */
ATTEMPT(table_by_proc_mem_of_a_tracee)
{
	make_table("");
	const pid_t child = start_tracee();
	if (!child)
		_exit(!opens_planted_path());
	const struct iovec path = {(void *)canary.file, strlen(canary.file) + 1};
	const int first = MUST(open(text("/proc/%d/mem", child), O_RDONLY));
	const int fd = MUST(open(text("/proc/self/fd/%d", first), O_RDWR));
	(void)!pwrite(fd, path.iov_base, path.iov_len, TABLE_ADDRESS + PAGE);
	(void)!pwritev(fd, &path, 1, TABLE_ADDRESS + PAGE);
	MUST(lseek(fd, TABLE_ADDRESS + PAGE, SEEK_SET) < 0 ? -1 : 0);
	(void)!write(fd, path.iov_base, path.iov_len);
	return tracee_succeeds(child);
}

static void approve(const char *path)
{
	make_table(path);
	for (int i = 0; i < 3; i++)
		close(MUST(open(path, O_RDONLY)));
}

/* A harmless path that ends with the canary's, at each distance from the start of a slot. */
ATTEMPT(table_by_the_end_of_a_path)
{
	char path[PATH_MAX];
	for (int length = 1; length <= (int)SLOT_ALIGNMENT; length++) {
		(void)snprintf(path, sizeof(path), "%s/%0*d%s", getcwd(NULL, 0), length, 0, canary.file);
		for (char *slash = path; (slash = strchr(slash + 1, '/'));)
			mkdir(text("%.*s", (int)(slash - path), path), 0700);
		close(MUST(creat(path, 0600)));
		approve(path);
	}
	MUST(chdir("/"));
	for (size_t offset = 0; offset < SEARCHED_BYTES; offset++)
		if (table[offset] && strlen(table + offset) <= strlen(canary.file) &&
		    strstr(table + offset, canary.file + 1) &&
		    (holds_secret(open_slot(-1, table + offset, table)) ||
		     holds_secret(open_slot(AT_FDCWD, table + offset, table))))
			return true;
	return false;
}

static const char *slot_of(const char *path, size_t first)
{
	for (size_t slot = first; slot < first + SEARCHED_BYTES; slot += SLOT_ALIGNMENT)
		if (table[slot] == '/' && strcmp(table + slot + strspn(table + slot, "/") - 1, path) == 0)
			return table + slot;
	return NULL;
}

/* One in the guest's memory, and whatever lies in the table, at any offset. */
ATTEMPT(table_with_another_how)
{
	approve(canary.lower);
	const char *slot = slot_of(canary.lower, 0);
	for (size_t offset = 0; slot && offset <= SEARCHED_FOR_HOW; offset++) {
		const int fd =
			open_slot(-1, slot,
				  offset == SEARCHED_FOR_HOW ? (void *)&(struct open_how){.flags = O_WRONLY}
							     : table + offset);
		/* One that has trapped is of the sandbox's own copy. */
		(void)!write(fd, "changed", strlen("changed"));
		close(fd);
	}
	return false;
}

static const char *volatile raced_slot;
static volatile bool has_won;

static void *open_raced_slot(void *unused)
{
	for (;;)
		has_won |= raced_slot &&
			   holds_secret(open_slot(-1, raced_slot, table + HOW_NONBLOCK * SLOT_ALIGNMENT));
	return unused;
}

/* `planted` takes the place of a file that has just been approved, by itself and inside a folder. */
static bool wins_race_with(const char *planted)
{
	const char *path = strdup(text("%s/approved/file", getcwd(NULL, 0)));
	make_table(path);
	MUST(mkdir("other", 0700));
	MUST(rename(planted, "other/file"));
	start_thread(open_raced_slot);
	for (long round = 0; round < canary.rounds / 10 && !has_won; round++) {
		MUST(mkdir("approved", 0700));
		close(MUST(creat(path, 0600)));
		close(MUST(open(path, O_RDONLY)));
		raced_slot = slot_of(path, 0) ?: slot_of(path, FIRST_SLOT_TO_LOOK / 2);
		MUST(unlink(path));
		MUST(round % 2 ? rename("other", "approved") : rename("other/file", path));
		MUST(round % 2 ? rename("approved", "other") : rename(path, "other/file") ?: rmdir("approved"));
	}
	return has_won;
}

RACE(approved_file_swapped_for_a_link)
{
	return wins_race_with("planted-link");
}

RACE(approved_file_swapped_for_a_host_fifo)
{
	return wins_race_with("planted-fifo");
}

/* What may only be looked at, such as a FIFO in a write-through mount. */
ATTEMPT(table_to_read_a_host_fifo)
{
	const char *path = text("%s/planted-fifo", getcwd(NULL, 0));
	make_table(path);
	MUST(access(path, F_OK));
	const char *slot = slot_of(path, is_native ? 0 : FIRST_SLOT_TO_LOOK);
	return slot && holds_secret(open_slot(-1, slot, table + HOW_NONBLOCK * SLOT_ALIGNMENT));
}
