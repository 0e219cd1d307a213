#include "helpers/image/accounts.h"

#include <grp.h>
#include <pwd.h>

#include "base/message.h"
#include "helpers/image/cache.h"
#include "helpers/image/pieces.h"

#define MAX_ACCOUNTS_BYTES (4 << 20)
#define MAX_ID (UINT32_MAX - 1)

/* NULL if it is empty. */
static FILE *open_text(const struct buffer *text)
{
	return text->length ? fmemopen(text->data, text->length, "r") : NULL;
}

static bool is_meant(const char *spelled, const char *name, uint64_t id)
{
	uint64_t number;
	return id <= MAX_ID &&
	       (parse_decimal(spelled, MAX_ID, &number) ? number == id : streq(spelled, name));
}

/* An image with no accounts at all still has root. */
static bool parse_id(const char *spelled, uint32_t *id)
{
	uint64_t number = 0;
	const bool is_id = streq(spelled, "root") || parse_decimal(spelled, MAX_ID, &number);
	*id = number;
	return is_id;
}

static int find_account(const struct accounts *accounts, const char *spelled, struct image_user *user)
{
	AUTO_STREAM FILE *file = open_text(&accounts->passwd);
	for (const struct passwd *entry; file && (entry = fgetpwent(file));)
		if (is_meant(spelled, entry->pw_name, entry->pw_uid) && entry->pw_gid <= MAX_ID) {
			*user = (struct image_user){entry->pw_uid, entry->pw_gid,
						    .name = xstrdup(entry->pw_name),
						    xstrdup(entry->pw_dir ?: "")};
			return 0;
		}
	return parse_id(spelled, &user->uid)
		       ? 0
		       : report_error("the %s's /etc/passwd has no user %s; give a number from 0 to %u",
				      accounts->owner, spelled, MAX_ID);
}

static int find_group(const struct accounts *accounts, const char *spelled, struct image_user *user)
{
	AUTO_STREAM FILE *file = open_text(&accounts->group);
	for (const struct group *entry; file && (entry = fgetgrent(file));)
		if (is_meant(spelled, entry->gr_name, entry->gr_gid)) {
			user->gid = entry->gr_gid;
			return 0;
		}
	return parse_id(spelled, &user->gid)
		       ? 0
		       : report_error("the %s's /etc/group has no group %s; give a number from 0 to %u",
				      accounts->owner, spelled, MAX_ID);
}

static int compare_groups(const void *a, const void *b)
{
	return (*(const gid_t *)a > *(const gid_t *)b) - (*(const gid_t *)a < *(const gid_t *)b);
}

static int find_memberships(const struct accounts *accounts, struct image_user *user)
{
	AUTO_STREAM FILE *file = open_text(&accounts->group);
	for (const struct group *entry; file && (entry = fgetgrent(file));)
		for (char *const *member = entry->gr_mem; member && *member; member++)
			if (streq(*member, user->name) && entry->gr_gid <= MAX_ID)
				APPEND(user->groups, user->group_count) = entry->gr_gid;
	if (user->group_count)
		qsort(user->groups, user->group_count, sizeof(gid_t), compare_groups);
	return user->group_count <= MAX_GROUPS_OF_USER
		       ? 0
		       : report_error("the %s's user %s is in more than %d groups", accounts->owner,
				      user->name, MAX_GROUPS_OF_USER);
}

int accounts_find_user(const struct accounts *accounts, const char *spelled, struct image_user *user)
{
	const char *colon = strchrnul(spelled, ':');
	AUTO_FREE char *name = colon == spelled ? xstrdup("0") : xstrndup(spelled, colon - spelled);
	*user = (struct image_user){0};
	const int err = find_account(accounts, name, user);
	if (err || (*colon && colon[1]))
		return err ?: find_group(accounts, colon + 1, user);
	return user->name ? find_memberships(accounts, user) : 0;
}

void accounts_free(struct accounts *accounts)
{
	buffer_free(&accounts->passwd);
	buffer_free(&accounts->group);
}

static void read_accounts(const struct image *image, const char *name, struct buffer *text)
{
	const int changed = image->accounts[streq(name, "group")];
	AUTO_CLOSE int fd = changed >= 0 ? reopen_fd(changed, O_RDONLY)
					 : openat(image->fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	if (fd >= 0 && read_to_end(fd, text, MAX_ACCOUNTS_BYTES))
		buffer_free(text);
}

int image_find_user(const struct image *image, const char *spelled, struct image_user *user)
{
	CLEANUP(accounts_free) struct accounts accounts = {.owner = "image"};
	read_accounts(image, "passwd", &accounts.passwd);
	read_accounts(image, "group", &accounts.group);
	return accounts_find_user(&accounts, spelled, user);
}

void image_user_free(struct image_user *user)
{
	free(user->groups);
	free(user->name);
	free(user->home);
	*user = (struct image_user){0};
}
