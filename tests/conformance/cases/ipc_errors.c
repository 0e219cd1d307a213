/* The errors in the man pages of the IPC calls. As in ipc.c, each case removes what it makes. */
#include "case.h"

#include <mqueue.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#define NO_ID 0x7fff7fff

CASE(sysv_shared_memory_errors)
{
	struct shmid_ds status;
	TRY(shmget(IPC_PRIVATE, 0, 0600));
	TRY(shmget(IPC_PRIVATE, -1, 0600));
	const int id = TRY(shmget(IPC_PRIVATE, PAGE, 0600));
	char *taken = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	TRY(shmat(NO_ID, NULL, 0));
	TRY(shmat(-1, NULL, 0));
	TRY(shmat(id, taken + 1, 0));
	TRY(shmat(id, taken, 0));
	TRY(shmat(id, NULL, SHM_REMAP));
	TRY(shmat(id, NULL, SHM_EXEC));
	SHOW(shmdt(taken));
	CHECK(shmat(id, taken + 1, SHM_RND | SHM_REMAP) == taken);
	SHOW(shmdt(taken + 1));
	SHOW(shmctl(id, 99, &status));
	SHOW(shmctl(id, -1, &status));
	SHOW(shmctl(-1, IPC_INFO, &status));
	SHOW(shmctl(id, IPC_STAT, bad_pointer));
	SHOW(shmctl(id, IPC_SET, bad_pointer));
	SHOW(shmctl(NO_ID, IPC_SET, bad_pointer));
	SHOW(shmctl(0, IPC_INFO, bad_pointer));
	SHOW(shmctl(NO_ID, SHM_STAT, &status));
	SHOW(shmctl(NO_ID, IPC_RMID, NULL));
	SHOW(shmctl(NO_ID, SHM_LOCK, NULL));
	SHOW(shmctl(id, IPC_STAT, &status));
	status.shm_perm.mode = 0;
	SHOW(shmctl(id, IPC_SET, &status));
	TRY(shmat(id, NULL, SHM_RDONLY));
	SHOW(shmctl(id, IPC_STAT, &status));
	status.shm_perm.uid = -1;
	SHOW(shmctl(id, IPC_SET, &status));
	SHOW(shmctl(id, IPC_RMID, NULL));
	SHOW(shmdt(taken));
	SHOW(shmctl(id, IPC_RMID, NULL));
}

CASE(sysv_semaphore_errors)
{
	struct semid_ds status;
	struct sembuf take = {0, -1, 0}, many[2000] = {0};
	TRY(semget(IPC_PRIVATE, 0, 0600));
	TRY(semget(IPC_PRIVATE, -1, 0600));
	TRY(semget(IPC_PRIVATE, INT_MAX, 0600));
	const int id = TRY(semget(IPC_PRIVATE, 2, 0600));
	SHOW(semop(id, &take, 0));
	SHOW(semop(id, many, COUNT_OF(many)));
	SHOW(semop(NO_ID, &take, 1));
	SHOW(semop(id, bad_pointer, 1));
	SHOW(semop(id, &(struct sembuf){2, 1, 0}, 1));
	SHOW(semop(id, &(struct sembuf){0, -1, IPC_NOWAIT}, 1));
	SHOW(semop(id, (struct sembuf[]){{0, SHRT_MAX, 0}, {0, 1, 0}}, 2));
	SHOW(semtimedop(id, &take, 1, &(struct timespec){0, 1}));
	SHOW(semtimedop(id, &take, 1, &(struct timespec){0, -1}));
	SHOW(semtimedop(id, &take, 1, bad_pointer));
	SHOW(semctl(id, 2, GETVAL));
	SHOW(semctl(id, 0, SETVAL, -1));
	SHOW(semctl(id, 0, GETALL, bad_pointer));
	SHOW(semctl(id, 0, 99));
	SHOW(semctl(-1, 0, SEM_INFO, &status));
	SHOW(semctl(id, 0, IPC_STAT, bad_pointer));
	SHOW(semctl(id, 0, IPC_STAT, &status));
	handle_signal(SIGALRM, count_signal, SA_RESTART);
	repeat_alarm(5000);
	SHOW(semop(id, &take, 1));
	repeat_alarm(0);
	status.sem_perm.mode = 0400;
	SHOW(semctl(id, 0, IPC_SET, &status));
	SHOW(semop(id, &take, 1));
	SHOW(semop(id, many, 100));
	SHOW(semctl(id, 0, SETVAL, 1));
	SHOW(semctl(id, 0, IPC_RMID));
}

CASE(sysv_message_errors)
{
	static struct {
		long type;
		char text[64];
	} message;
	struct msqid_ds status;
	const int id = TRY(msgget(IPC_PRIVATE, 0600));
	SHOW(msgsnd(id, &message, 1, 0));
	message.type = 1;
	SHOW(msgsnd(id, &message, -1, 0));
	SHOW(msgsnd(id, &message, INT_MAX, 0));
	SHOW(msgsnd(NO_ID, &message, 1, 0));
	SHOW(msgsnd(id, bad_pointer, 1, 0));
	SHOW(msgrcv(id, &message, -1, 0, IPC_NOWAIT));
	SHOW(msgrcv(id, &message, 1, 0, IPC_NOWAIT));
	SHOW(msgrcv(NO_ID, &message, 1, 0, IPC_NOWAIT));
	SHOW(msgctl(id, IPC_STAT, &status));
	status.msg_qbytes = 16;
	SHOW(msgctl(id, IPC_SET, &status));
	SHOW(msgsnd(id, &message, 16, 0));
	SHOW(msgsnd(id, &message, 1, IPC_NOWAIT));
	SHOW(msgrcv(id, &message, 8, 0, 0));
	handle_signal(SIGALRM, count_signal, SA_RESTART);
	repeat_alarm(5000);
	SHOW(msgsnd(id, &message, 1, 0));
	SHOW(msgrcv(id, &message, 16, 2, 0));
	repeat_alarm(0);
	SHOW(msgrcv(id, &message, 8, LONG_MIN, MSG_NOERROR));
	SHOW(msgsnd(id, &message, 1, 0));
	SHOW(msgrcv(id, bad_pointer, 8, 0, 0));
	status.msg_qbytes = INT_MAX;
	SHOW(msgctl(id, IPC_SET, &status));
	SHOW(msgctl(id, 99, &status));
	status.msg_qbytes = 16;
	status.msg_perm.mode = 0;
	SHOW(msgctl(id, IPC_SET, &status));
	SHOW(msgsnd(id, &message, 1, 0));
	SHOW(msgrcv(id, &message, 1, 0, IPC_NOWAIT));
	SHOW(msgctl(id, IPC_RMID, NULL));
}

/* The columns from the permissions on, in the row of that object. */
static char *row_of(const char *table, int id, int columns)
{
	char line[512], *row = "";
	FILE *file = fopen(format("/proc/sysvipc/%s", table), "r");
	if (!file || !fgets(line, sizeof(line), file))
		return NULL;
	fputs(line, stdout);
	while (fgets(line, sizeof(line), file))
		if (atoi(line + 11) == id)
			row = format("%.*s", columns, line + 22);
	return row;
}

CASE(sysv_objects_are_listed_in_proc)
{
	const int segment = shmget(IPC_PRIVATE, 5000, 0640), set = semget(IPC_PRIVATE, 3, 0604);
	const int queue = msgget(IPC_PRIVATE, 0660);
	SHOW(msgsnd(queue, (long[]){1, 2}, 7, 0));
	SHOW_TEXT(row_of("shm", segment, 27));
	SHOW_TEXT(row_of("sem", set, 16));
	SHOW_TEXT(row_of("msg", queue, 28));
	SHOW(shmctl(segment, IPC_RMID, NULL) | semctl(set, 0, IPC_RMID) | msgctl(queue, IPC_RMID, NULL));
	SHOW_TEXT(row_of("msg", queue, 28));
}

static const struct mq_attr small = {.mq_maxmsg = 1, .mq_msgsize = 8};

static char *queue_name(void)
{
	return format("/trapbox-conformance-%d-%ld", getpid(), time(NULL));
}

CASE(posix_message_queue_errors)
{
	char *name = queue_name(), text[8];
	const struct timespec bad_time = {0, -1};
	TRY(mq_open("/", O_RDWR | O_CREAT, 0600, NULL));
	TRY(mq_open("/a/b", O_RDWR | O_CREAT, 0600, NULL));
	TRY(mq_open(format("/%s", repeated("x", 256)), O_RDWR | O_CREAT, 0600, NULL));
	TRY(syscall(SYS_mq_open, bad_pointer, O_RDWR, 0, NULL));
	TRY(mq_open(name, O_RDWR));
	TRY(mq_open(name, O_RDWR, 0, NULL));
	TRY(mq_open(name, O_RDWR | O_CREAT, 0600, bad_pointer));
	TRY(mq_open(name, O_RDWR | O_CREAT, 0600, &(struct mq_attr){.mq_maxmsg = 1 << 20, .mq_msgsize = 8}));
	SHOW(mq_unlink(name));
	const mqd_t writer = TRY(mq_open(name, O_WRONLY | O_CREAT, 0400, &small)),
		    reader = TRY(mq_open(name, O_RDONLY));
	TRY(mq_open(name, O_RDWR));
	TRY(mq_open(name, O_RDONLY | O_CREAT | O_EXCL, 0600, &small));
	TRY(mq_open(name, O_RDONLY | O_CREAT, 0600, bad_pointer));
	SHOW(mq_unlink(name));
	SHOW(mq_send(reader, "x", 1, 0));
	SHOW(mq_send(writer, "too long!", 9, 0));
	SHOW(mq_send(writer, "x", 1, 32768));
	SHOW(mq_send(writer, bad_pointer, 1, 0));
	SHOW(mq_timedsend(writer, "x", 1, 0, &bad_time));
	SHOW(mq_timedsend(writer, "x", 1, 0, bad_pointer));
	SHOW(mq_send(writer, "x", 1, 0));
	SHOW(mq_timedsend(writer, "x", 1, 0, &(struct timespec){0}));
	SHOW(mq_receive(writer, text, 8, NULL));
	SHOW(mq_receive(reader, text, 7, NULL));
	SHOW(mq_timedreceive(reader, text, 8, NULL, &bad_time));
	SHOW(mq_receive(reader, text, 8, NULL));
	handle_signal(SIGALRM, count_signal, 0);
	repeat_alarm(5000);
	SHOW(mq_receive(reader, text, 8, NULL));
	repeat_alarm(0);
	SHOW(mq_getattr(CLOSED_FD, &(struct mq_attr){0}));
	SHOW(mq_getattr(reader, bad_pointer));
	SHOW(mq_setattr(reader, &(struct mq_attr){.mq_flags = O_APPEND}, NULL));
	SHOW(mq_notify(CLOSED_FD, NULL));
	SHOW(mq_notify(reader, &(struct sigevent){.sigev_notify = 99}));
	SHOW(mq_notify(reader, &(struct sigevent){.sigev_signo = 99}));
	SHOW(syscall(SYS_mq_notify, reader, bad_pointer));
	const struct sigevent by_socket = {
		{.sival_ptr = repeated("x", 32)}, reader, .sigev_notify = SIGEV_THREAD};
	SHOW(syscall(SYS_mq_notify, reader, &by_socket));
}

static void on_message(union sigval gate)
{
	open_gate(*(struct gate *)gate.sival_ptr);
}

CASE(message_queues_notify_by_thread)
{
	char *name = queue_name(), text[8];
	const mqd_t queue = TRY(mq_open(name, O_RDWR | O_CREAT, 0600, &small)),
		    other = TRY(mq_open(name, O_RDWR));
	SHOW(mq_unlink(name));
	struct gate gate = new_gate();
	struct sigevent notice = {{.sival_ptr = &gate}, .sigev_notify = SIGEV_THREAD};
	notice.sigev_notify_function = on_message;
	for (int round = 0; round < 2; round++) {
		SHOW(mq_notify(queue, &notice));
		SHOW(mq_notify(queue, &notice));
		SHOW(mq_send(queue, "x", 1, 0));
		await_gate(gate);
		SHOW(mq_receive(queue, text, sizeof(text), NULL));
	}
	SHOW(mq_notify(queue, &notice));
	SHOW(mq_notify(queue, NULL));
	SHOW(mq_notify(other, &notice));
	SHOW(mq_close(other));
	SHOW(mq_notify(queue, &(struct sigevent){.sigev_notify = SIGEV_NONE}));
	SHOW(mq_send(queue, "x", 1, 0));
	SHOW(ready_events(gate.fds[0], 20));
}
