#include "emulation/ipc/objects.h"

#include <linux/capability.h>
#include <sys/msg.h>
#include <sys/shm.h>

#include "emulation/ipc/ipc.h"

/* About what the kernel keeps for one semaphore, and for one message beside its text. */
#define KERNEL_RECORD_BYTES 64
#define MAX_HOST_LIST_BYTES (16 << 20)

struct ipc *ipc_of(struct sandbox *sandbox)
{
	return STATE_SLOT(sandbox, ipc_part) = ipc_if_any(sandbox) ?: NEW(struct ipc);
}

static bool is_member(const struct credentials *credentials, gid_t gid)
{
	const struct vfs_user user = {.gid = credentials->gid.effective,
				      .groups = credentials->groups,
				      .group_count = credentials->group_count};
	return vfs_user_in_group(&user, gid);
}

static bool owns(const struct task *task, const struct ipc_perm *permissions)
{
	uid_t uid = task->credentials->uid.effective;
	return uid == permissions->uid || uid == permissions->cuid;
}

bool ipc_permits(const struct task *task, const struct ipc_perm *permissions, int mask)
{
	unsigned granted = permissions->mode;
	if (owns(task, permissions))
		granted >>= 6;
	else if (is_member(task->credentials, permissions->gid) ||
		 is_member(task->credentials, permissions->cgid))
		granted >>= 3;
	return !(mask & ~granted) || task_has_capability(task, CAP_IPC_OWNER);
}

bool ipc_is_owner(const struct task *task, const struct ipc_object *object)
{
	return owns(task, &object->permissions) || task_has_capability(task, CAP_SYS_ADMIN);
}

static void forget(struct ipc *ipc, struct ipc_object *object)
{
	HASH_DEL(ipc->objects[object->kind], object); // NOLINT(clang-analyzer-unix.Malloc)
	free(object);
}

/* The kernel frees a removed segment without telling us, and may give its id to a stranger. */
static bool is_dead(const struct ipc *ipc, const struct ipc_object *object)
{
	struct shmid_ds status;
	return object->removed &&
	       (shmctl(object->id, IPC_STAT, &status) || status.shm_cpid != ipc->helper.pid);
}

void ipc_forget_dead_segments(struct ipc *ipc)
{
	struct ipc_object *object, *next;
	HASH_ITER(hh, ipc->objects[KIND_MEMORY], object, next)
		if (is_dead(ipc, object))
			forget(ipc, object);
}

static void ipc_prune(struct sandbox *sandbox)
{
	if (ipc_if_any(sandbox))
		ipc_forget_dead_segments(ipc_if_any(sandbox));
}

static struct ipc_object *object_with_id(const struct ipc *ipc, enum ipc_kind kind, int id)
{
	struct ipc_object *object;
	HASH_FIND_INT(ipc->objects[kind], &id, object);
	return object;
}

static int create(struct task *task, enum ipc_kind kind, key_t key, size_t size, int flags)
{
	struct ipc *ipc = ipc_of(task->sandbox);
	if (HASH_COUNT(ipc->objects[kind]) >= MAX_OBJECTS_OF_A_KIND)
		ipc_forget_dead_segments(ipc);
	if (HASH_COUNT(ipc->objects[kind]) >= MAX_OBJECTS_OF_A_KIND)
		return -ENOSPC;
	int id = ipc_helper_create(&ipc->helper, kind, size, kind == KIND_MEMORY ? flags & SHM_NORESERVE : 0);
	if (id < 0)
		return id;
	struct ipc_object *object = object_with_id(ipc, kind, id);
	if (object)
		forget(ipc, object);
	const uid_t uid = task->credentials->uid.effective;
	const gid_t gid = task->credentials->gid.effective;
	object = NEW(struct ipc_object);
	*object = (struct ipc_object){
		.kind = kind,
		.id = id,
		.permissions = {.__key = key,
				.uid = uid,
				.gid = gid,
				.cuid = uid,
				.cgid = gid,
				.mode = flags & 0777},
		.size = size,
		.creator = task->process->pid,
	};
	HASH_ADD_INT(ipc->objects[kind], id, object);
	return id;
}

int ipc_get(struct task *task, enum ipc_kind kind, key_t key, size_t size, int flags)
{
	const struct ipc_object *object = key == IPC_PRIVATE ? NULL : ipc_of(task->sandbox)->objects[kind];
	while (object && object->permissions.__key != key)
		object = object->hh.next;
	if (!object)
		return key == IPC_PRIVATE || (flags & IPC_CREAT) ? create(task, kind, key, size, flags)
								 : -ENOENT;
	if ((flags & IPC_CREAT) && (flags & IPC_EXCL))
		return -EEXIST;
	if (size > object->size)
		return -EINVAL;
	return ipc_permits(task, &object->permissions, (flags | flags >> 3 | flags >> 6) & 7) ? object->id
											      : -EACCES;
}

int ipc_find(struct task *task, enum ipc_kind kind, int id, int mask, struct ipc_object **object)
{
	const struct ipc *ipc = ipc_of(task->sandbox);
	*object = object_with_id(ipc, kind, id);
	if (!*object || is_dead(ipc, *object))
		return -EINVAL;
	return ipc_permits(task, &(*object)->permissions, mask) ? 0 : -EACCES;
}

void ipc_remove(struct ipc *ipc, struct ipc_object *object)
{
	if (!object->removed)
		ipc_helper_remove(&ipc->helper, object->kind, object->id);
	object->removed = true;
	object->permissions.__key = IPC_PRIVATE;
	if (object->kind != KIND_MEMORY || is_dead(ipc, object))
		forget(ipc, object);
}

/* Only the host's list tells how much of a segment has been touched. */
void ipc_measure_segments(const struct ipc *ipc)
{
	AUTO_BUFFER struct buffer list = {0};
	struct ipc_object *object = ipc->objects[KIND_MEMORY];
	const bool is_told =
		object && !read_file_at(AT_FDCWD, "/proc/sysvipc/shm", &list, MAX_HOST_LIST_BYTES);
	for (; object; object = object->hh.next) {
		object->use.resident = is_told || is_dead(ipc, object) ? 0 : object->size;
		object->use.swapped = 0;
	}
	if (!is_told)
		return;
	enum {
		ID = 1,
		CREATOR = 4,
		RESIDENT = 14,
		SWAPPED,
		FIELD_COUNT
	};
	FOR_EACH_LINE(line, &list) {
		int64_t fields[FIELD_COUNT];
		char *next = line;
		for (int i = 0; i < FIELD_COUNT; i++)
			fields[i] = strtoll(next, &next, 10);
		object = fields[CREATOR] == ipc->helper.pid
				 ? object_with_id(ipc, KIND_MEMORY, (int)fields[ID])
				 : NULL;
		if (object) {
			object->use.resident = fields[RESIDENT];
			object->use.swapped = fields[SWAPPED];
		}
	}
}

uint64_t ipc_memory_bytes(struct sandbox *sandbox)
{
	const struct ipc *ipc = ipc_if_any(sandbox);
	if (!ipc)
		return 0;
	uint64_t total = 0;
	ipc_measure_segments(ipc);
	for (const struct ipc_object *segment = ipc->objects[KIND_MEMORY]; segment;
	     segment = segment->hh.next)
		total += segment->use.resident + segment->use.swapped;
	for (const struct ipc_object *set = ipc->objects[KIND_SEMAPHORES]; set; set = set->hh.next)
		total += set->size * KERNEL_RECORD_BYTES;
	return total;
}

static void ipc_destroy(struct sandbox *sandbox)
{
	struct ipc *ipc = ipc_if_any(sandbox);
	if (!ipc)
		return;
	for (enum ipc_kind kind = 0; kind < KIND_COUNT; kind++) {
		/* The helper would do this unasked, but we cannot wait for it to end. */
		for (const struct ipc_object *object = ipc->objects[kind]; object; object = object->hh.next)
			if (!object->removed)
				ipc_helper_remove(&ipc->helper, kind, object->id);
		HASH_FREE_ALL(ipc->objects[kind], free);
	}
	helper_stop(&ipc->helper);
	named_queues_destroy(ipc);
	free(TAKE(STATE_SLOT(sandbox, ipc_part)));
}

struct part ipc_part = {
	.hooks.sandbox_idle = ipc_prune,
	.hooks.sandbox_destroy = ipc_destroy,
};
