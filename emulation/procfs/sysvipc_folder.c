/* /proc/sysvipc, which ipcs and lsipc read. */
#include "emulation/ipc/status.h"
#include "emulation/procfs/net_folder.h"

static void add_owners(struct buffer *out, const struct ipc_perm *permissions)
{
	buffer_printf(out, " %5u %5u %5u %5u", permissions->uid, permissions->gid, permissions->cuid,
		      permissions->cgid);
}

static void add_segment(struct buffer *out, const struct ipc_object *object, const union ipc_status *status)
{
	const struct shmid_ds *segment = &status->memory;
	buffer_printf(out, " %21zu %5u %5u  %5lu", segment->shm_segsz, segment->shm_cpid, segment->shm_lpid,
		      segment->shm_nattch);
	add_owners(out, &status->permissions);
	buffer_printf(out, " %10ld %10ld %10ld %21lu %21lu\n", segment->shm_atime, segment->shm_dtime,
		      segment->shm_ctime, object->use.resident, object->use.swapped);
}

static void add_semaphores(struct buffer *out, const union ipc_status *status)
{
	const struct semid_ds *set = &status->semaphores;
	buffer_printf(out, " %10lu", set->sem_nsems);
	add_owners(out, &status->permissions);
	buffer_printf(out, " %10ld %10ld\n", set->sem_otime, set->sem_ctime);
}

static void add_queue(struct buffer *out, const union ipc_status *status)
{
	const struct msqid_ds *queue = &status->messages;
	buffer_printf(out, "  %10lu %10lu %5u %5u", queue->__msg_cbytes, queue->msg_qnum, queue->msg_lspid,
		      queue->msg_lrpid);
	add_owners(out, &status->permissions);
	buffer_printf(out, " %10ld %10ld %10ld\n", queue->msg_stime, queue->msg_rtime, queue->msg_ctime);
}

static int write_objects(const struct proc_location *location, struct buffer *out)
{
	const char *name = location->entry->name;
	const enum ipc_kind kind = streq(name, "shm")   ? KIND_MEMORY
				   : streq(name, "sem") ? KIND_SEMAPHORES
							: KIND_MESSAGES;
	struct ipc *ipc = ipc_of(location->sandbox);
	buffer_add_text(out, location->entry->text);
	if (kind == KIND_MEMORY) {
		ipc_forget_dead_segments(ipc);
		ipc_measure_segments(ipc);
	}
	for (const struct ipc_object *object = ipc->objects[kind]; object; object = object->hh.next) {
		union ipc_status status;
		if (ipc_status_of(location->sandbox, object, &status))
			continue;
		buffer_printf(out, "%10d %10d  %4o", status.permissions.__key, object->id,
			      status.permissions.mode);
		if (kind == KIND_MEMORY)
			add_segment(out, object, &status);
		else if (kind == KIND_SEMAPHORES)
			add_semaphores(out, &status);
		else
			add_queue(out, &status);
	}
	return 0;
}

const struct entry sysvipc_entries[] = {
	TABLE("msg", write_objects,
	      "       key      msqid perms      cbytes       qnum lspid lrpid   uid   gid  cuid  cgid"
	      "      stime      rtime      ctime\n"),
	TABLE("sem", write_objects,
	      "       key      semid perms      nsems   uid   gid  cuid  cgid      otime      ctime\n"),
	TABLE("shm", write_objects,
	      "       key      shmid perms                  size  cpid  lpid nattch   uid   gid  cuid  cgid"
	      "      atime      dtime      ctime                   rss                  swap\n"),
	{0},
};
