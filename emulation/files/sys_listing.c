/* getdents, and the seeks that trap. */
#include <sys/inotify.h>

#include "emulation/core/fd/folders.h"
#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "vfs/core/watch.h"

static struct dirent64 *entry_at(const struct open_folder *folder, size_t offset)
{
	return offset < folder->listing.entries.length
		       ? (struct dirent64 *)(folder->listing.entries.data + offset)
		       : NULL;
}

static int prepare_listing(struct task *task, struct open_folder *folder)
{
	if (folder->listing.entries.length)
		return 0;
	int err = folder_take_listing(folder);
	if (!err)
		CALL_HOOKS(folder_listed, task, folder->file.node, &folder->listing);
	for (uint32_t i = 0; !err && i < folder->position && entry_at(folder, folder->offset); i++)
		folder->offset += entry_at(folder, folder->offset)->d_reclen;
	return err;
}

/* The old form is the same size, with the type last in place of before the name. */
static void convert_to_old_entries(char *entries, size_t size)
{
	for (struct dirent64 *entry; size; entries += entry->d_reclen, size -= entry->d_reclen) {
		entry = (struct dirent64 *)entries;
		char *name = entries + offsetof(struct dirent64, d_name);
		char type = name[-1];
		memmove(name - 1, name, strlen(name) + 1);
		entries[entry->d_reclen - 1] = type;
	}
}

static int copy_entries_out(const struct call *call, const char *entries, size_t size, bool old_form)
{
	AUTO_FREE char *converted =
		old_form ? memcpy(xalloc(size + sizeof(struct dirent64)), entries, size) : NULL;
	if (converted)
		convert_to_old_entries(converted, size);
	return guest_write(call, call->args[1], converted ?: entries, size);
}

static long read_entries(const struct call *call, struct open_folder *folder, bool old_form)
{
	int err = folder->file.node->removed  ? -ENOENT
		  : folder->file.is_exhausted ? 0
					      : prepare_listing(call->task, folder);
	if (err || folder->file.is_exhausted)
		return err;
	size_t size = 0;
	uint32_t position = folder->position;
	struct dirent64 *entry;
	while ((entry = entry_at(folder, folder->offset + size)) &&
	       size + entry->d_reclen <= arg_flags(call, 2)) {
		entry->d_off = (off64_t)++position << POSITION_SHIFT;
		size += entry->d_reclen;
	}
	if (entry && !size)
		return -EINVAL;
	err = copy_entries_out(call, folder->listing.entries.data + folder->offset, size, old_form);
	if (err)
		return err;
	folder->offset += size;
	folder->position = position;
	folder->file.is_exhausted = !entry;
	if (folder->file.is_exhausted)
		folder_drop_listing(folder);
	CALL_HOOKS(record_changed, sandbox_of(call), &folder->file);
	return (long)size;
}

static struct verdict get_entries(const struct call *call, bool old_form)
{
	struct descriptor descriptor;
	int err = descriptor_find_open(call->task, arg_int(call, 0), &descriptor);
	struct open_folder *folder = err ? NULL : folder_of(&descriptor);
	if (!folder)
		return reply_error(err ?: -ENOTDIR);
	if (!folder->file.node->removed && watch_is_for(folder->file.node, IN_ACCESS))
		watch_notify(folder->file.node, IN_ACCESS);
	folder_take_over(folder, call->task, arg_int(call, 0));
	return reply_result(read_entries(call, folder, old_form));
}

struct verdict sys_getdents64(struct call *call)
{
	return get_entries(call, false);
}

struct verdict sys_getdents(struct call *call)
{
	return get_entries(call, true);
}

static void regenerate(const struct call *call, const struct guest_file *file)
{
	/* That is a process's memory, and no text of ours. */
	if ((file->node->attr->st_mode & (S_IWUSR | S_IROTH)) == S_IWUSR)
		return;
	AUTO_CLOSE int fd = descriptor_reopen(call->task, arg_int(call, 0), file->id, O_WRONLY);
	if (fd >= 0)
		file->node->mount->ops->regenerate(file->node, fd);
}

struct verdict sys_lseek(struct call *call)
{
	struct descriptor descriptor;
	off_t offset = (off_t)call->args[1];
	int err = descriptor_find_open(call->task, arg_int(call, 0), &descriptor);
	if (err)
		return reply_error(err);
	const struct guest_file *file = descriptor.file;
	if (arg_int(call, 2) != SEEK_SET)
		return reply_error(-EINVAL);
	struct open_folder *folder = folder_of(&descriptor);
	if (folder && offset >= 0) {
		folder_drop_listing(folder);
		folder->position = offset >> POSITION_SHIFT;
		folder->file.is_exhausted = folder->file.is_read_by_guest = false;
		CALL_HOOKS(record_changed, sandbox_of(call), &folder->file);
		return reply_result(offset);
	}
	if (!offset && file && file->node && file->node->mount->ops->regenerate)
		regenerate(call, file);
	/* Any descriptor may be moved. */
	return reply_continue_at_once();
}
