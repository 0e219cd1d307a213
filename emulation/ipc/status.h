/* What IPC_STAT and /proc/sysvipc tell of an object. */
#pragma once

#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include "emulation/ipc/objects.h"

/* Each begins with a struct ipc_perm. */
union ipc_status {
	struct ipc_perm permissions;
	struct shmid_ds memory;
	struct semid_ds semaphores;
	struct msqid_ds messages;
};

int ipc_status_of(struct sandbox *sandbox, const struct ipc_object *object, union ipc_status *status);
