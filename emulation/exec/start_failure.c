#include "emulation/exec/start_failure.h"

#include "base/message.h"
#include "emulation/core/paths.h"

static const char use_a_shell[] = "; for a line of shell, run sh -c 'LINE'";

/* Not resolve_copied(): this look is ours, and is not for the observer. */
static struct vfs_node *regular_file_at(struct task *task, const char *path)
{
	struct guest_walk walk;
	struct vfs_node *node = NULL;
	int err = begin_walk(task, AT_FDCWD, path, &walk) ?: vfs_walk(&walk.walk, path, true, &node);
	return !err && vfs_type(node) == S_IFREG ? node : NULL;
}

static const char *advise_on_name(struct task *task, const char *name)
{
	if (regular_file_at(task, name))
		return "; for the file in this folder, put ./ before it";
	if (name[strcspn(name, " =")] == '=')
		return "; to set a variable, give -e NAME=VALUE";
	if (strpbrk(name, " ;|&<>") || streq(name, "cd") || streq(name, "source") || streq(name, "export"))
		return use_a_shell;
	return "";
}

static const char *advise_on_path(struct task *task, const char *path, int error)
{
	const struct vfs_node *file = regular_file_at(task, path);
	if (file && error == ENOENT)
		return "; the file is there, but not its interpreter (a #! line that ends in CRLF does this "
		       "too)";
	if (file && error == EACCES && !(file->attr->st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
		return "; it needs chmod +x";
	if (!file && error == ENOENT && strchr(path, ' '))
		return use_a_shell;
	return "";
}

void report_start_failure(struct task *task, const char *command, int error)
{
	bool is_path = strchr(command, '/');
	if (error == ENOENT && !is_path)
		report_error("%s: command not found%s", command, advise_on_name(task, command));
	else
		report_error("cannot run %s: %s%s", command, strerror(error),
			     is_path ? advise_on_path(task, command, error) : "");
}
