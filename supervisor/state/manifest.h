/* The manifest of a kept sandbox: the version of its format, its policy, and what was hidden from it. */
#pragma once

#include "vfs/hiding/hide.h"

#define MANIFEST_NAME "manifest"

struct manifest {
	bool recent;
	bool is_missing;
	bool is_version_1; /* and so its snapshots may still borrow moved folders from the host */
	struct buffer policy;
	struct hide_rules hidden;
};

/* With the default rules, and nothing else. */
void manifest_init(struct manifest *manifest);
void manifest_free(struct manifest *manifest);
#define AUTO_MANIFEST CLEANUP(manifest_free)

/*
 * A sandbox whose first run was killed before it began has none, which reads as an empty one. Gives EPROTO
 * for a newer format, EBADMSG for a file that is damaged or lost, and ENODATA if the journal is lost.
 */
int manifest_read(int sandbox_fd, struct manifest *manifest);
/* Puts an error of manifest_read() into words, and returns it. */
int manifest_report(int err, const char *name);
/* Until the first manifest is written, says that none has been lost. */
int manifest_expect(int sandbox_fd);
int manifest_write(int sandbox_fd, bool recent, const struct buffer *policy, const struct hide_rules *hidden);

/* The bytes of the file. The first fills an empty buffer, and the second one that has been initialized. */
void manifest_pack(bool recent, const struct buffer *policy, const struct hide_rules *hidden,
		   struct buffer *out);
int manifest_unpack(struct buffer *bytes, struct manifest *manifest);
