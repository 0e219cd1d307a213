/*
 * --seed: random bytes and the order of listings.
 *
 * Each process has a ChaCha key of its own, made from its parent's and from how many children that has had.
 * So what one process draws does not depend on when the others run.
 */
#include <linux/major.h>
#include <nettle/chacha.h>
#include <sys/random.h>
#include <sys/sysmacros.h>

#include "emulation/core/fd/descriptors.h"
#include "emulation/core/memory.h"
#include "emulation/measure/extra_traps.h"
#include "supervisor/repeat/auxv.h"
#include "supervisor/repeat/repeat.h"

/* What Linux gave in one call until 5.18. */
#define MAX_DRAW_BYTES ((32 << 20) - 1)
#define AT_RANDOM_BYTES 16

struct key {
	uint8_t bytes[CHACHA_KEY_SIZE];
};

struct seed {
	bool is_on;
	struct key key;
};

struct stream {
	struct key key;
	uint64_t draws, children;
};

SANDBOX_STATE(own_seed, seed, seed_part)
PROCESS_STATE(stream_of, stream, seed_part)

static const struct seed *seed_of(const struct sandbox *sandbox)
{
	return own_seed(sandbox_outermost(sandbox));
}

enum purpose {
	FOR_DRAW,
	FOR_CHILD,
	FOR_BOOT_ID,
	PURPOSE_COUNT
};

static void derive(const struct key *key, enum purpose purpose, uint64_t number, void *bytes, size_t size)
{
	struct chacha_ctx cipher;
	const uint64_t nonce = htole64(number * PURPOSE_COUNT + purpose);
	chacha_set_key(&cipher, key->bytes);
	chacha_set_nonce(&cipher, (const uint8_t *)&nonce);
	chacha_crypt(&cipher, size, bytes, memset(bytes, 0, size));
}

static void draw(struct process *process, void *bytes, size_t size)
{
	derive(&stream_of(process)->key, FOR_DRAW, stream_of(process)->draws++, bytes, size);
}

void seed_start(struct sandbox *sandbox, uint64_t seed)
{
	static const int calls[] = {SYS_getrandom, SYS_read,   SYS_readv,
				    SYS_pread64,   SYS_preadv, SYS_sendfile};
	own_seed(sandbox)->is_on = true;
	memcpy(own_seed(sandbox)->key.bytes, &(uint64_t){htole64(seed)}, sizeof(seed));
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		extra_traps_want(sandbox, calls[i]);
}

static void give_key(struct task *parent, struct task *task, uint64_t clone_flags UNUSED)
{
	const struct seed *seed = seed_of(task->sandbox);
	struct key *key = &stream_of(task->process)->key;
	if (!seed->is_on || (parent && parent->process == task->process))
		return;
	if (parent)
		derive(&stream_of(parent->process)->key, FOR_CHILD, stream_of(parent->process)->children++,
		       key, sizeof(*key));
	else
		derive(&seed->key, FOR_CHILD, task->sandbox->number, key, sizeof(*key));
}

static void prepare_program(struct task *task)
{
	uint8_t bytes[AT_RANDOM_BYTES];
	if (!seed_of(task->sandbox)->is_on)
		return;
	draw(task->process, bytes, sizeof(bytes));
	task_write(task, auxv_value(task, AT_RANDOM), bytes, sizeof(bytes));
	auxv_hide_vdso(task);
}

static long fill(const struct call *call, const struct iovec *parts, size_t count)
{
	size_t size = 0;
	for (size_t i = 0; i < count; i++) {
		if ((ssize_t)parts[i].iov_len < 0)
			return -EINVAL;
		size = MIN(size + parts[i].iov_len, MAX_DRAW_BYTES);
	}
	if (!size)
		return 0;
	AUTO_FREE uint8_t *bytes = xalloc(size);
	draw(call->task->process, bytes, size);
	return guest_scatter(call, parts, count, bytes, size);
}

static long fill_buffer(const struct call *call, int first)
{
	return fill(call,
		    &(struct iovec){(void *)call->args[first], MIN(call->args[first + 1], MAX_DRAW_BYTES)},
		    1);
}

static long fill_vector(const struct call *call)
{
	struct iovec parts[UIO_MAXIOV];
	const size_t count = call->args[2];
	if (count > UIO_MAXIOV)
		return -EINVAL;
	return guest_read(call, call->args[1], parts, count * sizeof(*parts)) ?: fill(call, parts, count);
}

static bool reads_random_device(const struct call *call, int fd)
{
	struct stat st;
	return descriptor_host_stat(call->task, fd, &st) == 0 && S_ISCHR(st.st_mode) &&
	       (st.st_rdev == makedev(MEM_MAJOR, 8) || st.st_rdev == makedev(MEM_MAJOR, 9)) &&
	       (descriptor_flags(call->task, fd) & O_ACCMODE) != O_WRONLY;
}

static bool are_valid_flags(unsigned flags)
{
	return !(flags & ~(GRND_NONBLOCK | GRND_RANDOM | GRND_INSECURE)) &&
	       !((flags & GRND_RANDOM) && (flags & GRND_INSECURE));
}

/* False for a call that wants no random bytes, or that the kernel will refuse. */
static bool serve(const struct call *call, long *result)
{
	const bool has_offset = call->number == SYS_pread64 || call->number == SYS_preadv;
	const bool has_vector = call->number == SYS_readv || call->number == SYS_preadv;
	if (call->number == SYS_getrandom && are_valid_flags(arg_flags(call, 2)))
		*result = fill_buffer(call, 0);
	else if (call->number == SYS_sendfile && reads_random_device(call, arg_int(call, 1)))
		*result = -EINVAL; /* so the program reads and writes */
	else if ((call->number == SYS_read || has_vector || has_offset) &&
		 !(has_offset && (off_t)call->args[3] < 0) && reads_random_device(call, arg_int(call, 0)))
		*result = has_vector ? fill_vector(call) : fill_buffer(call, 1);
	else
		return false;
	return true;
}

static bool intercept(struct call *call)
{
	long result;
	if (!seed_of(sandbox_of(call))->is_on || !serve(call, &result))
		return false;
	call_answer(call, reply_result(result));
	return true;
}

static bool draw_for_caller(struct sandbox *sandbox, void *bytes, size_t size)
{
	const struct task *task =
		seed_of(sandbox)->is_on ? task_find_in_tree(sandbox, current_request.caller) : NULL;
	if (task)
		draw(task->process, bytes, size);
	return task;
}

static bool make_boot_id(const struct sandbox *sandbox, uint8_t bytes[16])
{
	const struct seed *seed = seed_of(sandbox);
	if (seed->is_on)
		derive(&seed->key, FOR_BOOT_ID, sandbox->number, bytes, 16);
	return seed->is_on;
}

static int compare_entries(const void *a, const void *b)
{
	const char *first = (*(const struct dirent64 *const *)a)->d_name;
	const char *second = (*(const struct dirent64 *const *)b)->d_name;
	return is_dot_or_dot_dot(second) - is_dot_or_dot_dot(first) ?: strcmp(first, second);
}

static void sort_listing(struct task *task, struct vfs_node *dir UNUSED, const struct vfs_listing *listing)
{
	if (!seed_of(task->sandbox)->is_on)
		return;
	AUTO_FREE const struct dirent64 **entries = NULL;
	size_t count = 0;
	FOR_EACH_LISTED(entry, listing)
		APPEND(entries, count) = entry;
	if (!count)
		return;
	qsort(entries, count, sizeof(*entries), compare_entries);
	AUTO_BUFFER struct buffer sorted = {0};
	for (size_t i = 0; i < count; i++)
		buffer_add(&sorted, entries[i], entries[i]->d_reclen);
	memcpy(listing->entries.data, sorted.data, sorted.length);
}

struct part seed_part = {
	.sandbox_bytes = sizeof(struct seed),
	.process_bytes = sizeof(struct stream),
	.hooks.task_birth = give_key,
	.hooks.task_new_program = prepare_program,
	.hooks.call_intercept = intercept,
	.hooks.folder_listed = sort_listing,
	.hooks.random_instead = draw_for_caller,
	.hooks.boot_id_instead = make_boot_id,
};
