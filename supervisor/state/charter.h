/*
 * A sandbox's charter: what its user has granted it. A supervisor can rewrite all in the sandbox's folder,
 * the manifest included, so the charter lies outside that and is written only by processes that are not
 * confined.
 *
 * A sandbox from an earlier trapbox, or from a run on a terminal, has none until it next runs. Until then its
 * folder is believed.
 */
#pragma once

#include "supervisor/state/directory.h"
#include "supervisor/state/manifest.h"
#include "vfs/review/apply.h"

struct charter {
	bool exists;
	struct buffer manifest; /* packed */
	struct granted_mounts granted;
	struct own_secrets own_secrets;

	/* Where it is saved. The name is NULL for a sandbox that is not kept. */
	const struct state_directory *directory;
	const char *name;
	uint64_t folder;
};

void charter_free(struct charter *charter);
#define AUTO_CHARTER CLEANUP(charter_free)

/* These report what fails. */

/* Starts an empty one for the kept sandbox whose folder that is. */
int charter_begin(struct charter *charter, const struct state_directory *directory, const char *name,
		  int sandbox_fd);
/* The same, but it is filled in if the sandbox has one. */
int charter_read(struct charter *charter, const struct state_directory *directory, const char *name,
		 int sandbox_fd);
/* As that and manifest_read(), but the policy and the hide rules are the charter's. `charter` may be NULL. */
int charter_read_manifest(struct charter *charter, const struct state_directory *directory, const char *name,
			  int sandbox_fd, struct manifest *manifest);
/* Puts them in place of those in `manifest`. */
int charter_impose(const struct charter *charter, struct manifest *manifest);
void charter_set_manifest(struct charter *charter, const struct buffer *policy,
			  const struct hide_rules *hidden);
int charter_save(const struct charter *charter);

/* The bytes of the file. The second reports nothing. */
void charter_pack(const struct charter *charter, struct buffer *out);
int charter_unpack(struct buffer *bytes, struct charter *charter);
