/* A journal that is cut short or damaged gives the state before that point, and nonsense does no harm. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <stdio.h>

#include "base/message.h"
#include "vfs/fs/host/host.h"
#include "vfs/fs/overlay/overlay.h"
#include "vfs/store/format.h"
#include "vfs/store/journal/journal.h"
#include "vfs/store/journal/segment.h"
#include "vfs/store/journal/transaction.h"
#include "vfs/store/open.h"

#define STEPS 8
#define MUTATIONS 20000

struct fixture {
	char folder[32];
	struct buffer journal;
	size_t lengths[STEPS + 1]; /* of the journal after each step */
	char *trees[STEPS + 1];
};

static const struct vfs_user root_user = {.privileged = true};

static void describe(const struct inode *folder, struct buffer *out)
{
	AUTO_STRINGS struct strings names = {0};
	FOR_EACH_DENTRY(dentry, folder)
		if (dentry->inode)
			strings_add(&names, dentry->name);
	strings_sort(&names);
	for (size_t i = 0; i < names.count; i++) {
		const struct inode *inode = dentry_find(folder, names.items[i])->inode;
		buffer_printf(out, "%s %o %lu %s (", names.items[i], inode->attr.st_mode,
			      (size_t)inode->attr.st_nlink, inode->xattrs ? inode->xattrs->name : "");
		describe(inode, out);
		buffer_add_text(out, ") ");
	}
}

static char *tree_of(const struct store *store)
{
	struct buffer out = {0};
	if (store->layers)
		describe(store->layers->top, &out);
	return buffer_take(&out);
}

static struct vfs_parent at(struct vfs_node *dir, const char *name)
{
	struct vfs_parent parent = {.dir = dir};
	snprintf(parent.name, sizeof(parent.name), "%s", name);
	return parent;
}

static int take_step(struct vfs_node *top, int step)
{
	struct vfs_node *node, *dir = node_child(top, "d");
	struct vfs_parent d = at(top, "d"), e = at(top, "e"), f = at(dir, "f"), g = at(top, "g"),
			  l = at(dir, "l");
	switch (step) {
	case 1:
		return vfs_create(&d, &root_user, (struct vfs_new){.mode = S_IFDIR | 0755}, &node, NULL);
	case 2:
		return vfs_create(&f, &root_user, (struct vfs_new){.mode = S_IFREG | 0644}, &node, NULL);
	case 3:
		return vfs_link(node_child(dir, "f"), &g, &root_user);
	case 4:
		return vfs_create(&l, &root_user, (struct vfs_new){.mode = S_IFLNK, .link_target = "f"},
				  &node, NULL);
	case 5:
		return vfs_set_xattr(dir, &root_user, "user.a", &(struct buffer){"x", 1, 2}, 0);
	case 6:
		return vfs_unlink(&f, &root_user);
	case 7:
		return vfs_chmod(dir, &root_user, 0700);
	default:
		return vfs_rename(&d, &e, &root_user, 0);
	}
}

static int record_steps(void **state)
{
	struct fixture *fixture = *state = NEW(struct fixture);
	assert_non_null(mkdtemp(strcpy(fixture->folder, "/tmp/trapbox-journal-XXXXXX")));
	struct vfs vfs;
	struct store store;
	struct vfs_mount *mount;
	vfs_init(&vfs, &host_lower, -1);
	assert_int_equal(store_open(&store, fixture->folder, STORE_KEPT), 0);
	assert_int_equal(private_mount(&vfs, &store, "/top", &(struct vfs_new){.mode = 0755}, &mount), 0);
	for (int step = 0; step <= STEPS; step++) {
		assert_int_equal(step ? take_step(mount->root, step) : 0, 0);
		buffer_free(&fixture->journal);
		assert_int_equal(read_file_at(store.top.fd, JOURNAL_NAME, &fixture->journal, 1 << 20), 0);
		fixture->lengths[step] = fixture->journal.length;
		fixture->trees[step] = tree_of(&store);
	}
	vfs_destroy(&vfs);
	store_close(&store);
	return 0;
}

static int clean_up(void **state)
{
	struct fixture *fixture = *state;
	remove_tree(AT_FDCWD, fixture->folder);
	buffer_free(&fixture->journal);
	for (int step = 0; step <= STEPS; step++)
		free(fixture->trees[step]);
	free(fixture);
	return 0;
}

/* The tree that a journal describes, or NULL if it is refused. */
static char *replay(const struct buffer *journal)
{
	AUTO_STRINGS struct strings unsaid = {0};
	MESSAGES_TO(&unsaid);
	CLEANUP(store_close) struct store store;
	store_init(&store, "", host_store_folder(-1), host_store_folder(-1));
	struct buffer bytes = {0};
	buffer_add(&bytes, journal->data, journal->length);
	AUTO_SEGMENT struct segment *segment = NULL;
	return segment_parse(&bytes, "journal", &segment) || segment_replay(&store, segment)
		       ? NULL
		       : tree_of(&store);
}

static void cut_anywhere_gives_the_last_whole_step(void **state)
{
	const struct fixture *fixture = *state;
	int step = 0;
	for (size_t length = fixture->lengths[0]; length <= fixture->journal.length; length++) {
		step += step < STEPS && length == fixture->lengths[step + 1];
		AUTO_BUFFER struct buffer cut = {0};
		buffer_add(&cut, fixture->journal.data, length);
		AUTO_FREE char *tree = replay(&cut);
		assert_non_null(tree);
		assert_string_equal(tree, fixture->trees[step]);
	}
	assert_string_equal(fixture->trees[STEPS], "e 40700 2 user.a (l 120000 1  () ) g 100644 1  () ");
}

static void zeros_for_the_end_are_a_cut(void **state)
{
	const struct fixture *fixture = *state;
	for (size_t kept = 0; kept < 40; kept++) {
		AUTO_BUFFER struct buffer crashed = {0};
		buffer_add(&crashed, fixture->journal.data, fixture->journal.length);
		size_t start = fixture->lengths[3] + kept;
		memset(crashed.data + start, 0, crashed.length - start);
		AUTO_FREE char *tree = replay(&crashed);
		assert_non_null(tree);
		assert_string_equal(tree, fixture->trees[3]);
	}
}

/* It is the seal that then refuses the shorter history. */
static void a_changed_byte_ends_the_journal_before_its_step(void **state)
{
	struct fixture *fixture = *state;
	int step = 0;
	for (size_t offset = fixture->lengths[0]; offset < fixture->journal.length; offset++) {
		step += offset == fixture->lengths[step + 1];
		fixture->journal.data[offset] ^= 0x40;
		AUTO_FREE char *tree = replay(&fixture->journal);
		assert_non_null(tree);
		assert_string_equal(tree, fixture->trees[step]);
		fixture->journal.data[offset] ^= 0x40;
	}
}

static void nonsense_with_a_right_checksum_does_no_harm(void **state)
{
	const struct fixture *fixture = *state;
	size_t refused = 0;
	srandom(1);
	for (int i = 0; i < MUTATIONS; i++) {
		AUTO_BUFFER struct buffer mutant = {0};
		buffer_add(&mutant, fixture->journal.data, fixture->journal.length);
		struct transaction_header header;
		for (char *start = strchr(mutant.data, '\n') + 1; start < mutant.data + mutant.length;
		     start += sizeof(header) + header.length) {
			memcpy(&header, start, sizeof(header));
			char *records = start + sizeof(header);
			if (random() % 4 == 0)
				records[random() % header.length] = (char)(random() % (i % 2 ? 8 : 256));
			header.checksum = checksum_of(records, header.length);
			memcpy(start, &header, sizeof(header));
		}
		AUTO_FREE char *tree = replay(&mutant);
		refused += !tree;
	}
	assert_in_range(refused, MUTATIONS / 10, MUTATIONS - MUTATIONS / 20);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cut_anywhere_gives_the_last_whole_step),
		cmocka_unit_test(zeros_for_the_end_are_a_cut),
		cmocka_unit_test(a_changed_byte_ends_the_journal_before_its_step),
		cmocka_unit_test(nonsense_with_a_right_checksum_does_no_harm),
	};
	return cmocka_run_group_tests(tests, record_steps, clean_up);
}
