/* System V and POSIX IPC. Natively these objects outlive the case, so nothing may end it before it removes
 * them. */
#include "case.h"

#include <mqueue.h>
#include <semaphore.h>
#include <sys/msg.h>
#include <sys/random.h>
#include <sys/sem.h>
#include <sys/shm.h>

struct message {
	long type;
	char text[8];
};

/* Native runs share the host's keys and names, also with each other. */
static key_t random_key(void)
{
	key_t key;
	MUST(getrandom(&key, sizeof(key), 0));
	return (key & INT_MAX) | 1;
}

static char *random_name(void)
{
	return format("/trapbox-conformance-%x", random_key());
}

static int change_semaphore(int id, unsigned short index, short change, short flags)
{
	return semop(id, &(struct sembuf){index, change, flags}, 1);
}

CASE(sysv_keys)
{
	key_t key = random_key();
	TRY(shmget(key, PAGE, 0600));
	int id = MUST(shmget(key, PAGE, IPC_CREAT | IPC_EXCL | 0600));
	CHECK(shmget(key, 0, 0) == id);
	CHECK(shmget(key, PAGE, IPC_CREAT | 0600) == id);
	TRY(shmget(key, PAGE, IPC_CREAT | IPC_EXCL | 0600));
	TRY(shmget(key, 2 * PAGE, 0600));
	TRY(semget(key, 1, 0600));
	TRY(msgget(key, 0600));
	SHOW(shmctl(id, IPC_RMID, NULL));
	TRY(shmget(key, PAGE, 0600));
	SHOW(shmctl(id, IPC_RMID, NULL));
	TRY(shmget(IPC_PRIVATE, 0, 0600));
}

CASE(sysv_status_names_the_key_and_owner)
{
	struct msqid_ds status = {0};
	key_t key = random_key();
	int id = MUST(msgget(key, IPC_CREAT | IPC_EXCL | 0640));
	SHOW(msgctl(id, IPC_STAT, &status));
	CHECK(status.msg_perm.__key == key);
	CHECK(status.msg_perm.uid == getuid() && status.msg_perm.cgid == getgid());
	SHOW_OCTAL(status.msg_perm.mode);
	status.msg_perm.mode = 0600;
	SHOW(msgctl(id, IPC_SET, &status));
	SHOW(msgctl(id, IPC_STAT, &status));
	SHOW_OCTAL(status.msg_perm.mode);
	SHOW(msgctl(id, IPC_STAT, bad_pointer));
	SHOW(msgctl(id, IPC_RMID, NULL));
}

CASE(sysv_shared_memory)
{
	struct shmid_ds status = {0};
	int id = MUST(shmget(IPC_PRIVATE, 100, 0600));
	char *memory = (char *)TRY(shmat(id, NULL, 0));
	SHOW(shmctl(id, IPC_RMID, NULL));
	pid_t child = start_child();
	if (child == 0) {
		/* Linux lets a removed segment be attached while someone still has it. X11 clients rely on
		 * that. */
		strcpy((char *)MUST(shmat(id, NULL, 0)), "from the child");
		finish();
	}
	SHOW_TEXT(wait_for(child));
	SHOW_TEXT(memory);
	SHOW(shmctl(id, IPC_STAT, &status));
	SHOW(status.shm_segsz);
	SHOW(status.shm_nattch);
	CHECK(status.shm_cpid == getpid());
	SHOW(shmdt(memory));
	SHOW(shmdt(memory));
	TRY(shmat(id, NULL, 0));
}

CASE(sysv_semaphores)
{
	unsigned short values[2] = {0, 5};
	int id = MUST(semget(IPC_PRIVATE, 2, 0600));
	SHOW(semctl(id, 0, SETALL, values));
	SHOW(change_semaphore(id, 0, -1, IPC_NOWAIT));
	SHOW(change_semaphore(id, 2, 1, 0));
	SHOW(semtimedop(id, &(struct sembuf){0, -1, 0}, 1, &(struct timespec){.tv_nsec = 1000000}));
	pid_t child = start_child();
	if (child == 0)
		_exit(change_semaphore(id, 1, -2, SEM_UNDO) || change_semaphore(id, 0, 1, 0));
	SHOW(semtimedop(id, &(struct sembuf){0, -1, 0}, 1, &(struct timespec){.tv_sec = PATIENCE_MS / 1000}));
	SHOW_TEXT(wait_for(child));
	SHOW(semctl(id, 1, GETVAL));
	SHOW(semctl(id, 0, SETVAL, 3));
	SHOW(semctl(id, 0, GETALL, values));
	SHOW(values[0]);
	SHOW(semctl(id, 0, IPC_RMID));
	SHOW(change_semaphore(id, 0, 1, 0));
}

CASE(sysv_messages)
{
	struct message got = {0};
	int id = MUST(msgget(IPC_PRIVATE, 0600));
	SHOW(msgrcv(id, &got, sizeof(got.text), 0, IPC_NOWAIT));
	SHOW(msgsnd(id, &(struct message){0, "invalid"}, 8, 0));
	SHOW(msgsnd(id, &(struct message){1, "first"}, 6, 0));
	SHOW(msgsnd(id, &(struct message){2, "second"}, 7, 0));
	SHOW(msgrcv(id, &got, 2, 0, IPC_NOWAIT));
	SHOW(msgrcv(id, &got, sizeof(got.text), 2, IPC_NOWAIT));
	SHOW_TEXT(got.text);
	handle_signal(SIGALRM, count_signal, SA_RESTART);
	repeat_alarm(2000);
	SHOW(msgrcv(id, &got, sizeof(got.text), 3, 0));
	repeat_alarm(0);
	SHOW(msgctl(id, IPC_RMID, NULL));
	SHOW(msgrcv(id, &got, sizeof(got.text), 0, IPC_NOWAIT));
}

CASE(posix_message_queues)
{
	struct mq_attr attributes = {.mq_maxmsg = 2, .mq_msgsize = 16};
	char *name = random_name(), text[16] = "";
	unsigned priority = 0;
	TRY(mq_open(name, O_RDWR));
	mqd_t writer = TRY(mq_open(name, O_WRONLY | O_CREAT | O_EXCL | O_NONBLOCK, 0600, &attributes));
	TRY(mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, &attributes));
	mqd_t reader = TRY(mq_open(name, O_RDONLY));
	SHOW(mq_unlink(name));
	SHOW(mq_unlink(name));
	TRY(mq_open("/with/slash", O_RDONLY));
	SHOW(fcntl(reader, F_GETFD));
	SHOW(mq_send(writer, "low", 4, 1));
	SHOW(mq_send(writer, "high", 5, 9));
	SHOW(mq_send(writer, "full", 5, 1));
	SHOW(mq_send(reader, "wrong end", 10, 1));
	SHOW(mq_getattr(reader, &attributes));
	SHOW(attributes.mq_curmsgs);
	SHOW(mq_receive(reader, text, 4, NULL));
	SHOW(mq_receive(reader, text, sizeof(text), &priority));
	SHOW_TEXT(text);
	SHOW(priority);
}

CASE(sysv_messages_wait_and_are_chosen)
{
	struct message got = {0};
	struct msqid_ds status = {0};
	int id = MUST(msgget(IPC_PRIVATE, 0600));
	for (long type = 4; type > 1; type--)
		SHOW(msgsnd(id, &(struct message){type, "1234567"}, 8, 0));
	SHOW(msgctl(id, IPC_STAT, &status));
	SHOW(status.msg_qnum * 100 + status.msg_cbytes);
	CHECK(status.msg_lspid == getpid() && !status.msg_lrpid);
	status.msg_qbytes = 24;
	SHOW(msgctl(id, IPC_SET, &status));
	SHOW(msgsnd(id, &(struct message){9, ""}, 1, IPC_NOWAIT));
	pid_t child = start_child();
	if (child == 0)
		_exit(msgsnd(id, &(struct message){9, "late"}, 5, 0) || msgrcv(id, &got, 8, 7, 0) != -1);
	sleep_ms(20);
	SHOW(msgrcv(id, &got, 8, -3, 0));
	SHOW(got.type);
	SHOW(msgrcv(id, &got, 8, 9, 0));
	SHOW_TEXT(got.text);
	SHOW(msgrcv(id, &got, 2, 4, MSG_EXCEPT | MSG_NOERROR));
	SHOW(got.type);
	SHOW(msgctl(id, IPC_RMID, NULL));
	SHOW_TEXT(wait_for(child));
}

CASE(posix_message_queues_wait_and_notify)
{
	struct mq_attr attributes = {.mq_maxmsg = 2, .mq_msgsize = 16};
	char *name = random_name(), text[16] = "";
	TRY(mq_open(name, O_RDWR | O_CREAT, 0600, &(struct mq_attr){.mq_maxmsg = 1}));
	mqd_t queue = TRY(mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, &attributes));
	SHOW(mq_unlink(name));
	SHOW(mq_timedreceive(queue, text, sizeof(text), NULL, &(struct timespec){1, 0}));
	const sigset_t set = block_signal(SIGUSR1);
	struct sigevent notice = {
		.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value.sival_int = 7};
	SHOW(mq_notify(queue, &notice));
	SHOW(mq_notify(queue, &notice));
	for (int count = 0; count <= 2; count++) {
		struct pollfd request = {queue, POLLIN | POLLOUT, 0};
		MUST(poll(&request, 1, 0));
		SHOW(request.revents);
		if (count < 2)
			SHOW(mq_send(queue, "early", 6, 0));
	}
	siginfo_t info;
	SHOW(sigtimedwait(&set, &info, &(struct timespec){0}));
	SHOW(info.si_code * 100 + info.si_value.sival_int);
	pid_t child = start_child();
	if (child == 0)
		_exit(mq_send(queue, "late", 5, 0));
	sleep_ms(20);
	for (int i = 0; i < 3; i++) {
		SHOW(mq_receive(queue, text, sizeof(text), NULL));
		SHOW_TEXT(text);
	}
	SHOW_TEXT(wait_for(child));
	SHOW(mq_setattr(queue, &(struct mq_attr){.mq_flags = O_NONBLOCK}, &attributes));
	SHOW(attributes.mq_flags);
	SHOW(mq_receive(queue, text, sizeof(text), NULL));
	SHOW(mq_send(STDIN_FILENO, "x", 1, 0));
}

CASE(posix_shared_memory)
{
	char *name = random_name();
	TRY(shm_open(name, O_RDWR, 0));
	int writer = TRY(shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0666));
	int reader = TRY(shm_open(name, O_RDONLY, 0));
	SHOW(shm_unlink(name));
	SHOW(shm_unlink(name));
	SHOW(ftruncate(writer, PAGE));
	SHOW_TEXT(describe_fd(reader));
	strcpy((char *)MUST(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, writer, 0)), "shared");
	SHOW_TEXT(read_text(reader));
}

CASE(posix_semaphores)
{
	char *name = random_name();
	sem_t *semaphore = sem_open(name, O_CREAT | O_EXCL, 0600, 0);
	MUST(semaphore == SEM_FAILED ? -1 : 0);
	CHECK(sem_open(name, 0) == semaphore);
	CHECK(sem_open(name, O_CREAT | O_EXCL, 0600, 0) == SEM_FAILED && errno == EEXIST);
	SHOW(sem_unlink(name));
	SHOW(sem_trywait(semaphore));
	pid_t child = start_child();
	if (child == 0)
		_exit(sem_post(semaphore));
	SHOW(sem_wait(semaphore));
	SHOW_TEXT(wait_for(child));
}
