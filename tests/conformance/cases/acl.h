/* Access control lists, written as text such as "u:-1:6 u:7:4 g:-1:4 m:-1:6 o:-1:0". */
#pragma once

#include "case.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#define ACCESS_ACL "system.posix_acl_access"
#define DEFAULT_ACL "system.posix_acl_default"

struct acl {
	struct posix_acl_xattr_header header;
	struct posix_acl_xattr_entry entries[16];
};

static inline int set_acl(const char *path, const char *name, const char *text)
{
	struct acl acl = {.header = {POSIX_ACL_XATTR_VERSION}};
	size_t count = 0;
	char kind;
	for (int id, rights, length; sscanf(text, " %c:%d:%o%n", &kind, &id, &rights, &length) == 3;
	     text += length) {
		const int tag = kind == 'u'   ? (id < 0 ? ACL_USER_OBJ : ACL_USER)
				: kind == 'g' ? (id < 0 ? ACL_GROUP_OBJ : ACL_GROUP)
				: kind == 'm' ? ACL_MASK
					      : ACL_OTHER;
		acl.entries[count++] = (struct posix_acl_xattr_entry){tag, rights, id};
	}
	return lsetxattr(path, name, &acl, sizeof(acl.header) + count * sizeof(acl.entries[0]), 0);
}

/* With the tags as numbers. */
static inline const char *acl_text(const char *path, const char *name)
{
	struct acl acl;
	const long size = lgetxattr(path, name, &acl, sizeof(acl));
	const char *text = size < 0 ? NULL : "";
	for (long i = 0; i < size / (long)sizeof(acl.entries[0]); i++)
		text = format("%s %x:%d:%o", text, acl.entries[i].e_tag, acl.entries[i].e_id,
			      acl.entries[i].e_perm);
	return text;
}
