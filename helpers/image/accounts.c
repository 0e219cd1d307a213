#include "helpers/image/accounts.h"

#include <grp.h>
#include <pwd.h>

#include "base/message.h"
#include "helpers/image/cache.h"
#include "helpers/image/pieces.h"

#define MAX_ACCOUNTS_BYTES (4 << 20)
#define MAX_ID (UINT32_MAX - 1)

/* NULL if there is none. */
static FILE *open_accounts(const struct image *image, const char *name)
{
	const int changed = image->accounts[streq(name, "group")];
	AUTO_CLOSE int fd = changed >= 0 ? reopen_fd(changed, O_RDONLY)
					 : openat(image->fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	struct stat st;
	return fstat(fd, &st) == 0 && st.st_size <= MAX_ACCOUNTS_BYTES ? stream_of(take_fd(&fd), "r") : NULL;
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

static int find_account(const struct image *image, const char *spelled, struct image_user *user)
{
	AUTO_STREAM FILE *file = open_accounts(image, "passwd");
	for (const struct passwd *entry; file && (entry = fgetpwent(file));)
		if (is_meant(spelled, entry->pw_name, entry->pw_uid) && entry->pw_gid <= MAX_ID) {
			*user = (struct image_user){entry->pw_uid, entry->pw_gid,
						    .name = xstrdup(entry->pw_name),
						    xstrdup(entry->pw_dir ?: "")};
			return 0;
		}
	return parse_id(spelled, &user->uid)
		       ? 0
		       : report_error("the image's /etc/passwd has no user %s; give --user with a number",
				      spelled);
}

static int find_group(const struct image *image, const char *spelled, struct image_user *user)
{
	AUTO_STREAM FILE *file = open_accounts(image, "group");
	for (const struct group *entry; file && (entry = fgetgrent(file));)
		if (is_meant(spelled, entry->gr_name, entry->gr_gid)) {
			user->gid = entry->gr_gid;
			return 0;
		}
	return parse_id(spelled, &user->gid)
		       ? 0
		       : report_error("the image's /etc/group has no group %s; give --user with numbers",
				      spelled);
}

static int compare_groups(const void *a, const void *b)
{
	return (*(const gid_t *)a > *(const gid_t *)b) - (*(const gid_t *)a < *(const gid_t *)b);
}

static int find_memberships(const struct image *image, struct image_user *user)
{
	AUTO_STREAM FILE *file = open_accounts(image, "group");
	for (const struct group *entry; file && (entry = fgetgrent(file));)
		for (char *const *member = entry->gr_mem; member && *member; member++)
			if (streq(*member, user->name) && entry->gr_gid <= MAX_ID)
				APPEND(user->groups, user->group_count) = entry->gr_gid;
	if (user->group_count)
		qsort(user->groups, user->group_count, sizeof(gid_t), compare_groups);
	return user->group_count <= MAX_GROUPS_OF_USER
		       ? 0
		       : report_error("the image's user %s is in more than %d groups", user->name,
				      MAX_GROUPS_OF_USER);
}

int image_find_user(const struct image *image, const char *spelled, struct image_user *user)
{
	const char *colon = strchrnul(spelled, ':');
	AUTO_FREE char *name = colon == spelled ? xstrdup("0") : xstrndup(spelled, colon - spelled);
	*user = (struct image_user){0};
	const int err = find_account(image, name, user);
	if (err || (*colon && colon[1]))
		return err ?: find_group(image, colon + 1, user);
	return user->name ? find_memberships(image, user) : 0;
}

void image_user_free(struct image_user *user)
{
	free(user->groups);
	free(user->name);
	free(user->home);
	*user = (struct image_user){0};
}
