#include "vfs/hiding/records.h"

#include <sys/mman.h>

#define FIRST_LINE "trapbox records 1\n"
/* A path's record is in one of this many slots, from where its key points. They are read in several steps. */
#define MAX_PROBES 256
#define SLOTS_AT_ONCE 8
#define SLOTS_FOR_EACH_RECORD 2
/* Above those that inode_number_in_mount() gives. */
#define FIRST_OWN_NUMBER (252ULL << 44)

/* FNV-1a, and a last mixing for the sake of the low bits. */
static uint64_t key_of(const struct records_heading *heading, const char *path)
{
	uint64_t hash = heading->seed;
	for (; *path; path++)
		hash = (hash ^ (uint8_t)*path) * 0x100000001b3U;
	hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15U;
	return (hash ^ hash >> 29) ?: 1;
}

static size_t offset_of_slot(uint64_t slot)
{
	return sizeof(struct records_heading) + slot * sizeof(struct file_record);
}

static size_t size_of_table(const struct records_heading *heading)
{
	return offset_of_slot(heading->slot_count + MAX_PROBES);
}

int records_open(int fd, bool is_guests, struct records **records)
{
	AUTO_CLOSE int owned = fd;
	struct records_heading heading = {0};
	const int size = fd < 0 ? fd : or_errno(pread(fd, &heading, sizeof(heading), 0));
	if (size < 0 || memcmp(heading.first_line, FIRST_LINE, sizeof(FIRST_LINE)) != 0 ||
	    !heading.slot_count)
		return size < 0 ? size : -EPROTO;
	*records = NEW(struct records);
	struct stat st;
	const bool is_whole = fstat(fd, &st) == 0 && heading.slot_count < UINT32_MAX &&
			      (size_t)st.st_size == size_of_table(&heading);
	const char *map =
		is_whole && !is_guests ? mmap(NULL, st.st_size, PROT_READ, MAP_SHARED, fd, 0) : MAP_FAILED;
	**records = (struct records){heading, take_fd(&owned), map == MAP_FAILED ? NULL : map};
	return 0;
}

void records_close(struct records **records)
{
	if (*records && (*records)->map)
		munmap((void *)(*records)->map, size_of_table(&(*records)->heading));
	if (*records)
		close((*records)->fd);
	free(TAKE(*records));
}

static struct file_record find(const struct records *records, const char *path)
{
	const uint64_t key = key_of(&records->heading, path), first = key % records->heading.slot_count;
	NOT_ZEROED struct file_record slots[SLOTS_AT_ONCE];
	for (size_t probe = 0; probe < MAX_PROBES; probe++) {
		const struct file_record *slot =
			records->map ? (const void *)(records->map + offset_of_slot(first + probe))
				     : &slots[probe % SLOTS_AT_ONCE];
		if (slot == slots && pread(records->fd, slots, sizeof(slots),
					   (off_t)offset_of_slot(first + probe)) != sizeof(slots))
			break;
		if (slot->key == key || !slot->key)
			return *slot;
	}
	return (struct file_record){0};
}

void records_present(const struct records *records, const char *path, struct stat *st)
{
	const struct file_record record = find(records, path);
	/* On the host a FIFO stands for a device. A file with no record is root's alone. */
	if (S_ISFIFO(st->st_mode) && (S_ISCHR(record.mode) || S_ISBLK(record.mode))) {
		st->st_mode = record.mode & S_IFMT;
		st->st_rdev = record.device;
	}
	st->st_mode = (st->st_mode & S_IFMT) | (record.mode & ALLPERMS);
	st->st_uid = record.uid;
	st->st_gid = record.gid;
	/* The host's count includes other images. */
	if (!S_ISDIR(st->st_mode))
		st->st_nlink = record.links ?: 1;
	if (record.number)
		st->st_ino = FIRST_OWN_NUMBER + record.number;
}

bool records_are_plain_in(const struct records *records, const char *folder)
{
	return !records || !find(records, folder).links;
}

void records_begin(struct buffer *table, size_t count, uint64_t seed)
{
	const struct records_heading heading = {FIRST_LINE, seed, count * SLOTS_FOR_EACH_RECORD + 1};
	const size_t size = size_of_table(&heading);
	memcpy(memset(buffer_reserve(table, size), 0, size), &heading, sizeof(heading));
	buffer_set_length(table, size);
}

int records_add(struct buffer *table, const char *path, struct file_record record)
{
	const struct records_heading *heading = (void *)table->data;
	record.key = key_of(heading, path);
	struct file_record *slot = (void *)(table->data + offset_of_slot(record.key % heading->slot_count));
	for (size_t probe = 0; probe < MAX_PROBES && slot->key != record.key; probe++, slot++)
		if (!slot->key) {
			*slot = record;
			return 0;
		}
	return -ENOTUNIQ;
}
