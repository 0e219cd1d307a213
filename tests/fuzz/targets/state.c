/* The input is the journal or the manifest of a kept sandbox. No layer is mounted, so no host path is used.
 */
#include "supervisor/policy/file.h"
#include "supervisor/state/manifest.h"
#include "tests/fuzz/fuzz.h"
#include "vfs/store/format.h"
#include "vfs/store/journal/journal.h"
#include "vfs/store/journal/migrate.h"
#include "vfs/store/journal/segment.h"
#include "vfs/store/journal/transaction.h"
#include "vfs/store/open.h"

/* A mutation would hardly ever get past the checksum. */
static void mend_checksums(struct buffer *journal)
{
	struct transaction_header header;
	size_t at = 0;
	checksum_function *checksum =
		format_version(journal, JOURNAL_MAGIC, &at) < JOURNAL_VERSION ? fnv_1a : checksum_of;
	for (; at + sizeof(header) <= journal->length; at += sizeof(header) + header.length) {
		memcpy(&header, journal->data + at, sizeof(header));
		header.length = MIN(header.length, journal->length - at - sizeof(header));
		header.length_inverted = ~header.length;
		header.checksum = checksum(journal->data + at + sizeof(header), header.length);
		memcpy(journal->data + at, &header, sizeof(header));
	}
}

static void check_tree(const struct inode *folder)
{
	FOR_EACH_DENTRY(dentry, folder) {
		REQUIRE(inode_is_folder(folder) && dentry->folder == folder);
		REQUIRE(*dentry->name && !strchr(dentry->name, '/') && !is_dot_or_dot_dot(dentry->name));
		if (!dentry->inode)
			continue;
		REQUIRE(dentry->inode->attr.st_mode && !dentry->inode->layer);
		REQUIRE(!inode_is_folder(dentry->inode) || dentry->inode->references == 1);
		check_tree(dentry->inode);
	}
}

static void replay_journal(const struct buffer *journal)
{
	CLEANUP(store_close) struct store store;
	store_init(&store, "", host_store_folder(-1), host_store_folder(-1));
	struct buffer bytes = input_as_buffer((const uint8_t *)journal->data, journal->length);
	AUTO_SEGMENT struct segment *segment = NULL;
	if (segment_parse(&bytes, "journal", &segment))
		return;
	/* Even after a failure, as in a restore, the tree has to be safe to use. */
	segment_replay(&store, segment);
	FOR_EACH_LAYER(layer, &store)
		check_tree(layer->top);
}

/* As a later run of the sandbox does, and then `policy show`. */
static void use_policy(const struct buffer *packed)
{
	AUTO_POLICY Trapbox__Policy *policy =
		trapbox__policy__unpack(NULL, packed->length, (const uint8_t *)buffer_text(packed));
	if (!policy)
		return;
	AUTO_POLICY Trapbox__Policy *effective = policy_effective(policy);
	AUTO_BUFFER struct buffer text = {0};
	policy_write_yaml(effective, &text);
}

static void read_manifest(const uint8_t *data, size_t size)
{
	char path[] = "/dev/shm/trapbox-fuzz-XXXXXX";
	REQUIRE(mkdtemp(path));
	AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSE int fd = openat(folder, MANIFEST_NAME, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	REQUIRE(write_all(fd, data, size) == 0);
	AUTO_CLOSE int journal = openat(folder, JOURNAL_NAME, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	AUTO_MANIFEST struct manifest manifest;
	int err = manifest_read(folder, &manifest);
	REQUIRE(remove_tree(AT_FDCWD, path) == 0);
	if (!err)
		use_policy(&manifest.policy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUFFER struct buffer bytes = input_as_buffer(data, size);
	if (!starts_with(bytes.data, JOURNAL_MAGIC))
		read_manifest(data, size);
	replay_journal(&bytes);
	mend_checksums(&bytes);
	replay_journal(&bytes);
	return 0;
}
