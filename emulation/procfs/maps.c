/* maps and smaps, with the guest's names for mapped files. A file that it has no name for gets none. */
#include <ctype.h>
#include <stdio.h>

#include "emulation/core/fd/anonymous.h"
#include "emulation/procfs/files.h"
#include "vfs/core/mount.h"

#define DELETED " (deleted)"

static bool names_no_file(const char *name)
{
	return *name != '/' || starts_with(name, "/memfd:") || starts_with(name, "/SYSV00000000 ") ||
	       streq(name, "/dev/zero") || streq(name, "/dev/zero" DELETED);
}

static void add_guest_name(struct vfs *vfs, const char *host_name, ino_t host_inode, struct buffer *out)
{
	bool is_placeholder = starts_with(host_name, "/memfd:" PLACEHOLDER_PREFIX);
	if (!is_placeholder && names_no_file(host_name)) {
		buffer_add_text(out, host_name);
		return;
	}
	size_t length = strlen(host_name);
	bool deleted = length > strlen(DELETED) && streq(host_name + length - strlen(DELETED), DELETED);
	AUTO_FREE char *host_path = xstrndup(host_name, length - (deleted ? strlen(DELETED) : 0));
	AUTO_BUFFER struct buffer path = {0};
	if (is_placeholder)
		buffer_add_text(&path, host_path + strlen("/memfd:" PLACEHOLDER_PREFIX));
	else if (!vfs_guest_path_of(vfs, host_path, &path))
		return;
	for (const char *next = buffer_text(&path); *next; next++)
		buffer_add(out, *next == '\n' ? "\\012" : next, *next == '\n' ? 4 : 1);
	if (deleted && !is_placeholder && !vfs_body_has_moved(vfs, host_path, host_inode))
		buffer_add_text(out, DELETED);
}

int write_maps(const struct proc_location *location, struct buffer *out)
{
	AUTO_BUFFER struct buffer host = {0};
	int err = location->process->program ? read_host_twin(location, &host) : 0;
	if (err)
		return err;
	FOR_EACH_LINE(line, &host) {
		/* smaps's other lines start with a capital. */
		int inode_at = 0, name_at = 0;
		if (!isupper(*line))
			(void)sscanf(line, "%*s %*s %*s %*s %n%*s %n", &inode_at, &name_at);
		buffer_add(out, line, name_at);
		add_guest_name(&location->sandbox->vfs, line + name_at, strtoull(line + inode_at, NULL, 10),
			       out);
		buffer_add_text(out, "\n");
	}
	return 0;
}
