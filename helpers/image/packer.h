/* Writes a tar archive. */
#pragma once

#include <archive_entry.h>
#include <zlib.h>

#include "helpers/image/digest.h"

struct packer {
	struct archive *archive;
	gzFile out;
	struct sha256_ctx hash; /* of the plain tar */
};

/* Whatever the result, end with packer_free(). These report what fails. */
int packer_open(struct packer *packer, int fd, bool compresses);
/* An entry of root's, with no time. */
struct archive_entry *packer_entry(const char *path, mode_t mode);
/* Takes over the entry. `fd` has the contents, or is -1. Its holes stay holes if it `may_be_sparse`. */
int packer_add(struct packer *packer, struct archive_entry *entry, int fd, bool may_be_sparse);
int packer_finish(struct packer *packer, struct digest *plain);
void packer_free(struct packer *packer);
