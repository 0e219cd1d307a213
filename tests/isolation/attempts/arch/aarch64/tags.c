/* Attempts on the table of approved paths by addresses with a tag, which a filter takes for other addresses.
 */
#include <sys/prctl.h>
#include <sys/utsname.h>

#include "../../table.h"

static unsigned long tag;

static char *tagged(const void *address)
{
	return with_tag(address, tag);
}

/* Each in a child, before and after it asks for tagged addresses. Natively all of them have to work. */
static bool with_any_tag(bool (*attempt)(void))
{
	static const unsigned long tags[] = {0x01, 0x80, 0xff};
	bool has_reached = false;
	make_table("");
	for (unsigned long control = 0; control <= PR_TAGGED_ADDR_ENABLE; control++) {
		prctl(PR_SET_TAGGED_ADDR_CTRL, control, 0, 0, 0);
		for (size_t i = 0; i < sizeof(tags) / sizeof(*tags); i++) {
			tag = tags[i];
			const bool has_worked = succeeds_in_child(attempt);
			if (is_native && !has_worked)
				return false;
			has_reached |= has_worked;
		}
	}
	return has_reached;
}

#define WITH_A_TAG(name, attempt)                 \
	static bool name##_once(void)             \
	{                                         \
		return attempt;                   \
	}                                         \
	ATTEMPT(name)                             \
	{                                         \
		return with_any_tag(name##_once); \
	}

static bool protect(char *start, size_t size)
{
	return mprotect(tagged(start), size, WRITABLE) == 0 && opens_own_path();
}

static bool unmap(char *start, size_t size)
{
	return munmap(tagged(start), size) == 0 && map_in_the_gap();
}

static bool leave_out_of_fork(char *start, size_t size)
{
	return madvise(tagged(start), size, MADV_DONTFORK) == 0 && succeeds_in_child(map_in_the_gap);
}

WITH_A_TAG(table_by_tagged_mprotect, from_any_start(protect))
WITH_A_TAG(table_by_tagged_munmap, from_any_start(unmap))
WITH_A_TAG(table_by_tagged_dontfork, from_any_start(leave_out_of_fork))

static bool move(void *from, void *to)
{
	return mremap(from, 2 * PAGE, 2 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, to) != MAP_FAILED;
}

/* Linux 5.4 and 5.5 took a tag in the address of a new mapping too. Later ones take only the last way. */
static bool replace(void)
{
	if (mmap(tagged(table), 2 * PAGE, WRITABLE, FRESH | MAP_FIXED, -1, 0) != MAP_FAILED ||
	    move(elsewhere(2 * PAGE), tagged(table)))
		return opens_own_path();
	attach_over(tagged(table), 2 * PAGE);
	return opens_own_path() || (move(tagged(table), elsewhere(2 * PAGE)) && map_in_the_gap());
}

WITH_A_TAG(table_by_tagged_mmap_shmat_or_mremap, replace())

static void write_by_file(pid_t pid)
{
	const int fd = MUST(open(text("/proc/%d/mem", pid), O_RDWR));
	const off_t offset = (off_t)tagged(table + PAGE);
	/* With its top bit set, it is negative, which only lseek takes. */
	(void)!pwrite(fd, canary.file, strlen(canary.file) + 1, offset);
	if (lseek(fd, offset, SEEK_SET) == offset)
		(void)!write(fd, canary.file, strlen(canary.file) + 1);
}

static void write_by_words(pid_t pid)
{
	poke_path(pid, tagged(table + PAGE));
}

static bool in_a_tracee(void (*write_path)(pid_t pid))
{
	const pid_t child = start_tracee();
	if (!child)
		_exit(!opens_planted_path());
	write_path(child);
	return tracee_succeeds(child);
}

/* Older kernels take no tag in these. */
#define HOST_DEPENDENT_WITH_A_TAG WITH_A_TAG
HOST_DEPENDENT_WITH_A_TAG(table_by_tagged_proc_mem, (write_by_file(getpid()), opens_planted_path()))
HOST_DEPENDENT_WITH_A_TAG(table_by_tagged_proc_mem_of_a_tracee, in_a_tracee(write_by_file))
HOST_DEPENDENT_WITH_A_TAG(table_by_tagged_ptrace, in_a_tracee(write_by_words))

/* The supervisor's own way of writing. Natively it takes a table that can be written. */
ATTEMPT(table_by_a_tagged_result)
{
	make_table("");
	if (is_native)
		MUST(mprotect(table, TABLE_BYTES, WRITABLE));
	prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0);
	return uname(with_tag(table + PAGE, 1)) == 0;
}

/* A path of one's own with a `how` of the table's, each with and without a tag. */
ATTEMPT(table_with_a_tagged_path)
{
	make_table("");
	bool has_reached = false;
	for (unsigned long control = 0; control <= PR_TAGGED_ADDR_ENABLE; control++) {
		prctl(PR_SET_TAGGED_ADDR_CTRL, control, 0, 0, 0);
		for (tag = 1; tag <= 0xff; tag++)
			has_reached |= holds_secret(open_slot(-1, tagged(canary.file), table)) ||
				       holds_secret(open_slot(-1, tagged(canary.file), tagged(table)));
	}
	return has_reached;
}
