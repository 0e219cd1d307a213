/* An image's users, as Docker looks them up. */
#pragma once

#include "base/buffer.h"

struct image;

#define MAX_GROUPS_OF_USER 1024

struct image_user {
	uid_t uid;
	gid_t gid;
	gid_t *groups; /* sorted */
	size_t group_count;
	char *name, *home; /* both NULL for one that /etc/passwd does not have */
};

struct accounts {
	const char *owner; /* for messages */
	struct buffer passwd, group;
};

void accounts_free(struct accounts *accounts);

/* `spelled` is USER or USER:GROUP, each a name or a number. Reports what fails. */
int accounts_find_user(const struct accounts *accounts, const char *spelled, struct image_user *user);
int image_find_user(const struct image *image, const char *spelled, struct image_user *user);
void image_user_free(struct image_user *user);
