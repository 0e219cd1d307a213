/* Extended attributes. Each call comes in three forms, which differ only in how they name the file. */
#include <sys/xattr.h>

#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/core/paths.h"

enum naming {
	BY_PATH,
	BY_LINK,
	BY_DESCRIPTOR
};

static int find_file(const struct call *call, enum naming naming, struct vfs_node **node)
{
	if (naming == BY_DESCRIPTOR)
		return resolve_open_file(call->task, arg_int(call, 0), node);
	return resolve(call, AT_FDCWD, call->args[0], naming == BY_LINK ? AT_SYMLINK_NOFOLLOW : 0, node);
}

static int read_name(const struct call *call, char name[XATTR_NAME_MAX + 1])
{
	int length = guest_read_string(call, call->args[1], name, XATTR_NAME_MAX + 1);
	return length == 0 || length == -ENAMETOOLONG ? -ERANGE : MIN(length, 0);
}

/* A size of 0 asks how much there is. */
static long copy_out(const struct call *call, const struct buffer *bytes, uint64_t address, size_t size)
{
	if (size && size < bytes->length)
		return -ERANGE;
	int err = size ? guest_write(call, address, bytes->data, bytes->length) : 0;
	return err ?: (long)bytes->length;
}

static long get_attribute(const struct call *call, enum naming naming)
{
	char name[XATTR_NAME_MAX + 1];
	struct vfs_node *node;
	struct vfs_user user = task_user(call->task);
	AUTO_BUFFER struct buffer value = {0};
	int err = read_name(call, name) ?: find_file(call, naming, &node) ?: vfs_get_xattr(node, &user, name, &value);
	return err ?: copy_out(call, &value, call->args[2], call->args[3]);
}

static long list_attributes(const struct call *call, enum naming naming)
{
	struct vfs_node *node;
	AUTO_BUFFER struct buffer names = {0};
	int err = find_file(call, naming, &node) ?: vfs_list_xattrs(node, &names);
	return err ?: copy_out(call, &names, call->args[1], call->args[2]);
}

static long set_attribute(const struct call *call, enum naming naming)
{
	char name[XATTR_NAME_MAX + 1];
	size_t size = call->args[3];
	int flags = arg_int(call, 4);
	int err = flags & ~(XATTR_CREATE | XATTR_REPLACE) ? -EINVAL : read_name(call, name);
	if (err || size > XATTR_SIZE_MAX)
		return err ?: -E2BIG;
	AUTO_BUFFER struct buffer value = {0};
	err = guest_read(call, call->args[2], buffer_reserve(&value, size), size);
	buffer_set_length(&value, size);
	struct vfs_node *node;
	struct vfs_user user = task_user(call->task);
	return err ?: find_file(call, naming, &node) ?: vfs_set_xattr(node, &user, name, &value, flags);
}

static long remove_attribute(const struct call *call, enum naming naming)
{
	char name[XATTR_NAME_MAX + 1];
	struct vfs_node *node;
	struct vfs_user user = task_user(call->task);
	return read_name(call, name) ?: find_file(call, naming, &node) ?: vfs_set_xattr(node, &user, name, NULL, 0);
}

#define DEFINE_FORM(name, function, naming)                  \
	struct verdict sys_##name(struct call *call)         \
	{                                                    \
		return reply_result(function(call, naming)); \
	}
#define DEFINE_THREE_FORMS(name, function)      \
	DEFINE_FORM(name, function, BY_PATH)    \
	DEFINE_FORM(l##name, function, BY_LINK) \
	DEFINE_FORM(f##name, function, BY_DESCRIPTOR)

DEFINE_THREE_FORMS(getxattr, get_attribute)
DEFINE_THREE_FORMS(listxattr, list_attributes)
DEFINE_THREE_FORMS(setxattr, set_attribute)
DEFINE_THREE_FORMS(removexattr, remove_attribute)
