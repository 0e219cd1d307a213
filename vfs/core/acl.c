#include "vfs/core/acl.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include "vfs/core/lower.h"

typedef struct posix_acl_xattr_entry acl_entry;

#define HEADER_BYTES sizeof(struct posix_acl_xattr_header)
#define ALL_RIGHTS (ACL_READ | ACL_WRITE | ACL_EXECUTE)
#define NAMED_TAGS (ACL_USER | ACL_GROUP)
#define NEEDED_TAGS (ACL_USER_OBJ | ACL_GROUP_OBJ | ACL_OTHER)

static size_t count_entries(const struct buffer *acl)
{
	return acl->length < HEADER_BYTES ? 0 : (acl->length - HEADER_BYTES) / sizeof(acl_entry);
}

static acl_entry *entry_at(const struct buffer *acl, size_t index)
{
	return index < count_entries(acl) ? (acl_entry *)(acl->data + HEADER_BYTES) + index : NULL;
}

#define FOR_EACH_ACL_ENTRY(entry, acl) \
	for (acl_entry *entry = entry_at(acl, 0); entry; entry = entry_at(acl, entry - entry_at(acl, 0) + 1))

static unsigned tags_of(const struct buffer *acl)
{
	unsigned tags = 0;
	FOR_EACH_ACL_ENTRY(entry, acl)
		tags |= entry->e_tag;
	return tags;
}

/* Where a mode has the rights of that entry; -1 if it does not. */
static int place_in_mode(const acl_entry *entry, unsigned tags)
{
	const unsigned of_group = tags & ACL_MASK ? ACL_MASK : ACL_GROUP_OBJ;
	return entry->e_tag == ACL_USER_OBJ ? 6
	       : entry->e_tag == of_group   ? 3
	       : entry->e_tag == ACL_OTHER  ? 0
					    : -1;
}

static mode_t mode_of(const struct buffer *acl)
{
	const unsigned tags = tags_of(acl);
	mode_t mode = 0;
	FOR_EACH_ACL_ENTRY(entry, acl) {
		const int place = place_in_mode(entry, tags);
		mode |= place < 0 ? 0 : (entry->e_perm & ALL_RIGHTS) << place;
	}
	return mode;
}

/* Without a mask, a list names nobody. */
static bool says_more_than_mode(const struct buffer *acl)
{
	return tags_of(acl) & ACL_MASK;
}

const struct buffer *acl_of(const struct vfs_node *node, const char *name)
{
	const struct inode *record = node_record(lower_source(node));
	const struct xattr *xattr = record && record->xattrs ? xattr_find(record, name) : NULL;
	return xattr ? &xattr->value : NULL;
}

bool acl_allows(const struct buffer *acl, const struct stat *attr, const struct vfs_user *user, int mask)
{
	const bool is_masked = mask & ~(attr->st_mode >> 3);
	bool is_in_a_group = false;
	FOR_EACH_ACL_ENTRY(entry, acl) {
		const bool grants = !is_masked && !(mask & ~entry->e_perm);
		if (entry->e_tag == ACL_USER && entry->e_id == user->uid)
			return grants;
		if ((entry->e_tag != ACL_GROUP && entry->e_tag != ACL_GROUP_OBJ) ||
		    !vfs_user_in_group(user, entry->e_tag == ACL_GROUP ? entry->e_id : attr->st_gid))
			continue;
		if (grants)
			return true;
		is_in_a_group = true;
	}
	return !is_in_a_group && !(mask & ~attr->st_mode);
}

void acl_inherit(const struct vfs_node *dir, struct vfs_new *file)
{
	const struct buffer *acl = S_ISLNK(file->mode) ? NULL : acl_of(dir, DEFAULT_ACL);
	file->mode &= acl ? mode_of(acl) | ~ACCESSPERMS : ~file->umask;
	file->umask = 0;
	file->access_acl = acl && says_more_than_mode(acl) ? acl : NULL;
	file->default_acl = S_ISDIR(file->mode) ? acl : NULL;
}

static bool can_have_acl(const struct vfs_node *node)
{
	return node->mount->ops->get_xattr && vfs_type(node) != S_IFLNK;
}

int acl_get(const struct vfs_node *node, const char *name, struct buffer *value)
{
	const struct buffer *acl = acl_of(node, name);
	if (!acl)
		return can_have_acl(node) ? -ENODATA : -EOPNOTSUPP;
	buffer_add(value, acl->data, acl->length);
	const unsigned tags = tags_of(value);
	FOR_EACH_ACL_ENTRY(entry, value) {
		const int place = streq(name, ACCESS_ACL) ? place_in_mode(entry, tags) : -1;
		if (place >= 0)
			entry->e_perm = node->attr->st_mode >> place & ALL_RIGHTS;
		if (!(entry->e_tag & NAMED_TAGS))
			entry->e_id = ACL_UNDEFINED_ID;
	}
	return 0;
}

/* Linux checks this before it looks at the file. */
static int check_format(const struct buffer *acl)
{
	if (acl->length < HEADER_BYTES)
		return acl->length ? -EINVAL : 0;
	if (((const struct posix_acl_xattr_header *)acl->data)->a_version != POSIX_ACL_XATTR_VERSION)
		return -EOPNOTSUPP;
	FOR_EACH_ACL_ENTRY(entry, acl)
		if (__builtin_popcount(entry->e_tag) != 1 || entry->e_tag > ACL_OTHER ||
		    ((entry->e_tag & NAMED_TAGS) && entry->e_id == (uint32_t)ACL_UNDEFINED_ID))
			return -EINVAL;
	return (acl->length - HEADER_BYTES) % sizeof(acl_entry) ? -EINVAL : 0;
}

/* The tags rise, and only those that name somebody repeat. */
static bool is_valid(const struct buffer *acl)
{
	unsigned previous = 0;
	FOR_EACH_ACL_ENTRY(entry, acl) {
		if ((entry->e_perm & ~ALL_RIGHTS) || entry->e_tag < previous ||
		    (entry->e_tag == previous && !(previous & NAMED_TAGS)))
			return false;
		previous = entry->e_tag;
	}
	const unsigned tags = tags_of(acl);
	return (tags & NEEDED_TAGS) == NEEDED_TAGS && (!(tags & NAMED_TAGS) || (tags & ACL_MASK));
}

static int record_acl(struct vfs_node *node, const char *name, const struct buffer *acl)
{
	if (!acl && !acl_of(node, name))
		return 0;
	/* On the host it would give rights to the host's users. */
	return node->mount->store ? node->mount->ops->set_xattr(node, name, acl, 0) : -EOPNOTSUPP;
}

int acl_set(struct vfs_node *node, const struct vfs_user *user, const char *name, const struct buffer *value)
{
	int err = value ? check_format(value) : 0;
	if (err || !can_have_acl(node))
		return err ?: -EOPNOTSUPP;
	const struct buffer *acl = value && count_entries(value) ? value : NULL;
	const bool is_default = streq(name, DEFAULT_ACL);
	if (is_default && !vfs_is_dir(node))
		return acl ? -EACCES : 0;
	if (!vfs_user_owns(user, node))
		return -EPERM;
	if (acl && !is_valid(acl))
		return -EINVAL;
	if (!acl || is_default)
		return record_acl(node, name, acl);
	struct stat st;
	return record_acl(node, name, says_more_than_mode(acl) ? acl : NULL) ?: vfs_stat(node, &st) ?: vfs_chmod(node, user, (st.st_mode & ~ACCESSPERMS) | mode_of(acl));
}
