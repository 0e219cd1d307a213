/* Catching up with what guests say that they have opened with no trap. */
#include "emulation/core/fd/descriptor_tables.h"
#include "emulation/core/fd/folders.h"
#include "emulation/fast/name_cache.h"

/* Up to this many records are made sooner than every table of descriptors is looked through. */
#define MAX_RECORDS_UNSEEN 128

static uint64_t *inode_word(struct approvals *approvals, struct file_id id)
{
	return &approvals->lacking_inodes[id.inode % INODE_FILTER_BITS / 64];
}

void approval_record(struct approvals *approvals, struct approval *approval, bool may_take_name)
{
	const bool was_collecting = approvals->is_collecting;
	approvals->is_collecting = true;
	if (approval->is_glance) {
		struct vfs_node *dir = approval->node;
		approval->node = vfs_ref(name_cache_adopt(dir, approval->entry, may_take_name));
		vfs_unref(dir);
	}
	approvals->lacking_records -= approval->lacks_record;
	approval->is_glance = approval->lacks_record = false;
	if (guest_file_add_node(approvals->sandbox, approval->id, approval->node) == 0)
		guest_file_find(approvals->sandbox, approval->id)->may_be_anywhere = true;
	approvals->is_collecting = was_collecting;
}

static void note_opened(struct approvals *approvals, struct approval *approval)
{
	struct vfs_node glanced, *node = approval->node;
	if (!node || (!approval->is_glance && vfs_type(node) != S_IFREG))
		return;
	if (node->mount->ops->note_read && !node->mount->read_only) {
		if (approval->is_glance)
			name_cache_recall(node, approval->entry, &glanced);
		node->mount->ops->note_read(approval->is_glance ? &glanced : node);
	}
	/* A record that is there may be of another name. */
	if (!approval->is_glance || guest_file_find(approvals->sandbox, approval->id)) {
		approval_record(approvals, approval, true);
		return;
	}
	approvals->lacking_records += !approval->lacks_record;
	approval->lacks_record = true;
	*inode_word(approvals, approval->id) |= 1ULL << approval->id.inode % 64;
}

void approvals_find_record(struct approvals *approvals, struct file_id id)
{
	if (!approvals->lacking_records || !(*inode_word(approvals, id) >> id.inode % 64 & 1))
		return;
	for (struct approval *approval = approvals->items + approvals->count; approval-- > approvals->items;)
		if (approval->lacks_record && same_file(approval->id, id)) {
			approval_record(approvals, approval, true);
			return;
		}
}

static bool take_mark(uint8_t *mark)
{
	return __atomic_load_n(mark, __ATOMIC_SEQ_CST) == MARK_OF_OPENING &&
	       __atomic_exchange_n(mark, 0, __ATOMIC_SEQ_CST);
}

static void collect_files(struct approvals *approvals)
{
	for (size_t first = 0; first < approvals->count; first += MARKS_PER_GROUP) {
		if (!take_mark(&approvals->marks->groups[first / MARKS_PER_GROUP]))
			continue;
		for (size_t number = first; number < MIN(first + MARKS_PER_GROUP, approvals->count); number++)
			if (take_mark(&approvals->marks->files[number]))
				note_opened(approvals, &approvals->items[number]);
	}
}

static void collect_folders(const struct approvals *approvals, uint16_t generation)
{
	for (unsigned i = 0; i < approvals->cache->placeholder_count; i++) {
		uint64_t *word = &approvals->marks->claims[i].word;
		union claim claim = {__atomic_load_n(word, __ATOMIC_SEQ_CST)};
		if (!claim.word)
			continue;
		/* A false one can only name another folder that may be opened. */
		folder_note_reopened(
			approvals->placeholders[i],
			claim.generation == generation ? approved_folder(approvals, claim.approval) : NULL);
		__atomic_compare_exchange_n(word, &claim.word, 0, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
	}
}

static void collect(struct approvals *approvals, uint16_t generation)
{
	if (!approvals->marks || approvals->is_collecting)
		return;
	approvals->is_collecting = true;
	collect_files(approvals);
	collect_folders(approvals, generation);
	approvals->is_collecting = false;
}

void approvals_collect(struct approvals *approvals)
{
	collect(approvals, approvals->cache->generation);
}

static int find_record(struct task *task, int fd, void *approvals)
{
	struct stat st;
	const int err = descriptor_host_stat(task, fd, &st);
	if (!err)
		approvals_find_record(approvals, file_id_of(&st));
	return err == -EBADF ? 0 : err;
}

/* Twice, since a descriptor can move meanwhile. */
static bool record_those_still_open(struct approvals *approvals)
{
	int err = 0;
	for (int scan = 0; !err && scan < 2; scan++)
		err = visit_descriptors_of_every_thread(approvals->sandbox, find_record, approvals);
	return !err;
}

void approvals_collect_last(struct approvals *approvals, uint16_t generation)
{
	collect(approvals, generation);
	if (approvals->lacking_records <= MAX_RECORDS_UNSEEN || !record_those_still_open(approvals))
		for (size_t i = 0; i < approvals->count && approvals->lacking_records; i++)
			if (approvals->items[i].lacks_record)
				approval_record(approvals, &approvals->items[i], true);
	approvals->lacking_records = 0;
	memset(approvals->lacking_inodes, 0, sizeof(approvals->lacking_inodes));
}
