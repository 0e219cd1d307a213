/* The ways to name an image. */
#pragma once

#include "helpers/image/digest.h"

enum image_transport {
	IN_REGISTRY, /* or a committed name */
	IN_OCI_LAYOUT,
	IN_OCI_ARCHIVE,
	IN_DOCKER_ARCHIVE,
	IN_CACHE_ONLY, /* it is only a digest */
};

struct image_reference {
	enum image_transport transport;
	char *name;  /* in its shortest spelling, but with a tag in place of none. Without the digest */
	char *place; /* the host to connect to, or the path */
	char *repository;
	char *tag; /* may be NULL, unless it is in a registry and has no digest */
	struct digest digest;
};

/* Gives what is wrong, or NULL. Whatever the result, end with image_reference_free(). */
const char *image_reference_parse(const char *text, struct image_reference *reference);
void image_reference_free(struct image_reference *reference);
#define AUTO_REFERENCE CLEANUP(image_reference_free)

/* What follows "oci:" and the like, or NULL for a name that has no path. */
const char *image_reference_path(const char *text);
/* Its name with that digest, which may be empty. */
char *image_reference_spell(const struct image_reference *reference, const struct digest *digest);
