/*
 * Makes the guest's programs trust the gateway's CA, beside the roots that they had. The files are supplied
 * as /etc/hosts is, so none of them is a change of the guest's.
 */
#pragma once

#include "supervisor/view/view.h"

#define TRUST_FOLDER "/run/trapbox"
/* A line of NAME=STAND_IN for each secret, from which a trapbox inside takes those of its child. */
#define STAND_INS_NAME "stand-ins"

/* It owns the list of the files that hold roots, each with what it had before. */
struct trust {
	struct trust_file *files;
	size_t count;
};

/* Once the view is mounted. `fallback` is the roots for a view that has none. Reports what fails. */
int trust_prepare(struct trust *trust, struct view *view, struct vfs *vfs, struct store *scratch,
		  const char *fallback);
/* `authorities` is certificates in PEM. Call it again when either changes. Reports what fails. */
int trust_supply(const struct trust *trust, struct vfs *vfs, const char *authorities,
		 const struct strings *stand_ins);
void trust_free(struct trust *trust);

/* Sets the variables that lead programs to those files, unless they are set. */
void trust_point_variables(struct strings *environment);
void trust_read_host_roots(struct buffer *roots);
