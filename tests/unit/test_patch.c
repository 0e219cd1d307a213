/* What the tests against `git apply` cannot reach: counts of lines, and failures part of the way. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <sys/mman.h>

#include "base/files.h"
#include "vfs/review/patch.h"

#define SHA1_BYTES 20

static const struct patch_side nothing;

static void close_side(struct patch_side *side)
{
	close_fd(&side->fd);
}

#define AUTO_SIDE CLEANUP(close_side) struct patch_side

/* Zeros fill it up to `size`. */
static struct patch_side file_of(const char *text, off_t size)
{
	int fd = memfd_create("side", 0);
	assert_int_equal(write_all(fd, text, strlen(text)), 0);
	assert_int_equal(ftruncate(fd, MAX(size, (off_t)strlen(text))), 0);
	return (struct patch_side){S_IFREG | 0644, fd, NULL};
}

static void expect_counts(const struct patch_side *before, const struct patch_side *after,
			  struct line_counts expected)
{
	struct line_counts counts;
	assert_int_equal(patch_count_lines(before, after, &counts), 0);
	assert_int_equal(counts.added, expected.added);
	assert_int_equal(counts.removed, expected.removed);
	assert_int_equal(counts.is_binary, expected.is_binary);
}

static void lines_are_counted_as_git_does(UNUSED void **state)
{
	char long_line[8001] = {0};
	memset(long_line, 'x', sizeof(long_line) - 1);
	AUTO_SIDE old = file_of("a\nb\nc", 0), new = file_of("a\nc\nd\ne\n", 0), binary = file_of("a\n", 3),
		  late_nul = file_of(long_line, sizeof(long_line)), holes = file_of(long_line, 10LL << 30);
	const struct patch_side link = {S_IFLNK | 0777, -1, "c"}, folder = {S_IFDIR | 0755, -1, NULL};
	expect_counts(&old, &new, (struct line_counts){3, 2, false});
	expect_counts(&old, &old, (struct line_counts){0, 0, false});
	expect_counts(&old, &link, (struct line_counts){0, 2, false});
	expect_counts(&old, &folder, (struct line_counts){0, 3, false});
	expect_counts(&nothing, &late_nul, (struct line_counts){1, 0, false});
	expect_counts(&binary, &old, (struct line_counts){0, 0, true});
	expect_counts(&old, &holes, (struct line_counts){0, 0, true});
}

static int refuse(UNUSED struct patch_sink *sink, UNUSED const void *bytes, UNUSED size_t size)
{
	return -ENOSPC;
}

static void only_a_difference_that_git_takes_is_written(UNUSED void **state)
{
	struct patch_sink full = {refuse};
	AUTO_SIDE text = file_of("a\n", 0), private = file_of("a\n", 0), binary = file_of("", 1),
		  huge = file_of("", 1LL << 31);
	const struct patch_side link = {S_IFLNK | 0777, -1, "a"}, fifo = {S_IFIFO | 0644, -1, NULL};
	private.mode = S_IFREG | 0600;
	assert_int_equal(patch_write(&full, "f", &text, &private, SHA1_BYTES), PATCH_NOTHING);
	assert_int_equal(patch_write(&full, "f", &nothing, &fifo, SHA1_BYTES), PATCH_NOTHING);
	assert_int_equal(patch_write(&full, ".gitmodules", &text, &link, SHA1_BYTES), PATCH_REFUSED_PATH);
	assert_int_equal(patch_write(&full, "f", &link, &huge, SHA1_BYTES), -EFBIG);
	assert_int_equal(patch_write(&full, "f", &nothing, &text, SHA1_BYTES), -ENOSPC);
	assert_int_equal(patch_write(&full, "f", &nothing, &binary, SHA1_BYTES), -ENOSPC);
}

struct meddler {
	struct patch_sink sink;
	int fd;
	off_t size;
};

/* Cuts the file's contents off, and leaves it with `size` zeros. */
static int meddle(struct patch_sink *sink, UNUSED const void *bytes, UNUSED size_t size)
{
	const struct meddler *meddler = CONTAINER_OF(sink, struct meddler, sink);
	return or_errno(ftruncate(meddler->fd, 0) ?: ftruncate(meddler->fd, meddler->size));
}

static void a_file_that_changes_meanwhile_is_an_error(UNUSED void **state)
{
	const off_t size = 1 << 20;
	for (off_t size_after = 0; size_after <= size; size_after += size) {
		AUTO_BUFFER struct buffer noise = {0};
		while ((off_t)noise.length < size - 1)
			buffer_add(&noise, &(char){(char)(1 + random() % 255)}, 1);
		AUTO_SIDE file = file_of(noise.data, size);
		struct meddler meddler = {{meddle}, file.fd, size_after};
		assert_int_equal(patch_write(&meddler.sink, "f", &nothing, &file, SHA1_BYTES), -EAGAIN);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lines_are_counted_as_git_does),
		cmocka_unit_test(only_a_difference_that_git_takes_is_written),
		cmocka_unit_test(a_file_that_changes_meanwhile_is_an_error),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
