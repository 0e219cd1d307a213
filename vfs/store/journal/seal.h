/*
 * The seal: how much of the journal has been acknowledged. It lies outside the journal, so that one which has
 * been cut cannot pass for a shorter history. docs/design/state.md has the format.
 */
#pragma once

#include "vfs/store/store.h"

#define SEAL_NAME "seal"

struct seal {
	char magic[16];
	uint64_t serial, written, synced;
	uint64_t next_serial, next_length; /* of a journal that is about to be renamed into place; else 0 */
	char boot_id[40];                  /* after another boot, only what was synced can be insisted on */
	uint32_t is_closed;
	uint32_t checksum;
};

/* For this boot, and no journal. */
struct seal seal_new(void);
int seal_write(int fd, struct seal *seal);
/* Gives ENOENT, with no message, if there is none. Reports what else fails. */
int seal_read(const struct store *store, struct seal *seal);

enum seal_verdict {
	SEAL_CLOSED,      /* the journal is as it was left */
	SEAL_INTERRUPTED, /* it has all that was acknowledged, but there may be bodies without a name */
	SEAL_UNSURE,      /* it may lack its end */
	SEAL_BROKEN,
};

/* A journal as it has been read. */
struct found_journal {
	const char *label;
	uint64_t serial;
	size_t length; /* of what is whole */
};

enum seal_verdict seal_judge(const struct seal *seal, const struct found_journal *journal);
int seal_report_broken(const struct store *store, const struct seal *seal,
		       const struct found_journal *journal);
