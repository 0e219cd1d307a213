/*
 * The input is a layer, which is laid on itself and written out as a tree. Its first byte says what the rest
 * is: an archive; the pieces of an unpacker that has been taken over; or lines of a type, a path and a
 * target, which reach the merging far more often.
 */
#include <ftw.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/message.h"
#include "helpers/image/layer.h"
#include "helpers/image/tree.h"
#include "helpers/image/unpacker.h"
#include "tests/fuzz/cell/jail.h"
#include "vfs/hiding/records.h"

#define MAX_BYTES (1 << 20)
#define TOP "/tree/" TREE_ROOT

static struct records *records;

static void write_lines(const uint8_t *data, size_t size, FILE *out)
{
	static const mode_t types[] = {S_IFDIR, S_IFREG, S_IFLNK, S_IFCHR, 0};
	AUTO_STRINGS struct strings lines = input_as_lines(data, size);
	for (size_t i = 0; i < lines.count; i++) {
		char *line = lines.items[i], *space = strchr(line + 1, ' ');
		const size_t length = strlen(line);
		const mode_t type = types[(uint8_t)*line % ARRAY_SIZE(types)];
		AUTO_BUFFER struct buffer bytes = {0};
		if (space)
			*space = '\0';
		buffer_add(&bytes, line + 1, length);
		buffer_add(&bytes, "", !space);
		piece_write(out,
			    (struct piece_heading){type ? PIECE_ENTRY : PIECE_HARD_LINK,
						   .mode = type | ALLPERMS, .uid = 7},
			    bytes.data, bytes.length);
	}
	const struct digest digest = digest_of("", 0);
	piece_write(out, (struct piece_heading){.kind = PIECE_END}, digest.hex, strlen(digest.hex));
}

static FILE *make_pieces(uint8_t form, const uint8_t *data, size_t size)
{
	FILE *pieces = stream_of(memfd_create("pieces", MFD_CLOEXEC), "w+");
	AUTO_CLOSE int archive = input_as_file(data, size);
	REQUIRE(pieces);
	if (form % 3 == 0)
		unpack_into_pieces(archive, pieces, MAX_BYTES);
	else if (form % 3 == 1)
		REQUIRE(fwrite(data, 1, size, pieces) == size);
	else
		write_lines(data, size, pieces);
	REQUIRE(fseek(pieces, 0, SEEK_SET) == 0);
	return pieces;
}

static int check_file(const char *path, const struct stat *on_host, UNUSED int kind, UNUSED struct FTW *place)
{
	struct stat st = *on_host;
	REQUIRE(S_ISLNK(st.st_mode) || !(st.st_mode & ALLPERMS & ~S_IRWXU));
	REQUIRE(!S_ISCHR(st.st_mode) && !S_ISBLK(st.st_mode));
	records_present(records, path + strlen(TOP), &st);
	REQUIRE(!S_ISLNK(st.st_mode) || (st.st_mode & ACCESSPERMS) == ACCESSPERMS);
	return 0;
}

static void lay_out(FILE *pieces, int layer, int tree)
{
	struct allowance allowance = {MAX_BYTES, 1000, MAX_BYTES};
	CLEANUP(merge_free) struct merge merge;
	merge_begin(&merge);
	if (layer_store(pieces, &(struct unpack_order){.folder = layer, .label = "", .allowance = &allowance},
			0) ||
	    merge_add(&merge, layer, "", &(struct digest){0}) ||
	    merge_add(&merge, layer, "", &(struct digest){0}) ||
	    tree_write(&merge, (int[]){layer, layer}, tree, 1))
		return;
	REQUIRE(records_open(open(TOP "/" RECORDS_NAME, O_RDONLY | O_CLOEXEC), false, &records) == 0);
	nftw(TOP, check_file, 16, FTW_PHYS);
	records_close(&records);
}

static struct timespec time_of_change(const char *path)
{
	struct stat st;
	REQUIRE(lstat(path, &st) == 0);
	return st.st_ctim;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const canaries[] = {"/", "/outside", "/outside/file"};
	struct timespec before[ARRAY_SIZE(canaries)];
	AUTO_STRINGS struct strings said = {0};
	MESSAGES_TO(&said);
	if (!size)
		return 0;
	jail_enter();
	REQUIRE(mkdir("/layer", 0700) == 0 && mkdir("/tree", 0700) == 0 &&
		make_folders("/outside/file", 0700) == 0);
	for (size_t i = 0; i < ARRAY_SIZE(canaries); i++)
		before[i] = time_of_change(canaries[i]);
	AUTO_CLOSE int layer = open("/layer", O_PATH | O_CLOEXEC), tree = open("/tree", O_PATH | O_CLOEXEC);
	jail_face_outward();
	AUTO_STREAM FILE *pieces = make_pieces(*data, data + 1, size - 1);
	lay_out(pieces, layer, tree);
	for (size_t i = 0; i < ARRAY_SIZE(canaries); i++)
		REQUIRE(time_equal(before[i], time_of_change(canaries[i])));
	REQUIRE(remove_tree(AT_FDCWD, "/layer") == 0 && remove_tree(AT_FDCWD, "/tree") == 0);
	jail_leave();
	return 0;
}
