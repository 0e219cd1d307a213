#include "emulation/procfs/names.h"

#include <poll.h>
#include <sys/prctl.h>

#include "emulation/core/memory.h"
#include "emulation/procfs/files.h"

#define MAX_OPEN_COMM_FILES 64
/* What a pipe holds, in packets. */
#define MAX_PENDING_WRITES 16

struct written_name {
	pid_t tid;
	char text[TASK_NAME_SIZE];
	struct short_text host_name;
	UT_hash_handle hh;
};

struct comm_file {
	struct io_op readable;
	struct sandbox *sandbox;
	pid_t tid;
	struct short_text host_name;
	struct comm_file *next;
};

struct written_names {
	struct written_name *names;
	struct comm_file *files;
	size_t file_count;
};

SANDBOX_STATE(names_of, written_names, task_names_part)

static struct short_text host_name_of(pid_t tid)
{
	AUTO_BUFFER struct buffer name = {0};
	read_file_at(AT_FDCWD, short_printf("/proc/%d/comm", tid).text, &name, 64);
	return short_printf("%s", buffer_text(&name));
}

static void note_name(const struct comm_file *file, const char text[TASK_NAME_SIZE])
{
	struct written_names *all = names_of(file->sandbox);
	struct written_name *name;
	HASH_FIND_INT(all->names, &file->tid, name);
	if (!name) {
		name = NEW(struct written_name);
		name->tid = file->tid;
		HASH_ADD_INT(all->names, tid, name);
	}
	memcpy(name->text, text, TASK_NAME_SIZE);
	name->host_name = file->host_name;
}

static void close_file(struct comm_file *file)
{
	struct written_names *all = names_of(file->sandbox);
	reactor_cancel(file->sandbox->reactor, &file->readable);
	close(file->readable.fd);
	LL_DELETE(all->files, file);
	all->file_count--;
	free(file);
}

/* False once the guest has closed the file. */
static bool take_writes(const struct comm_file *file)
{
	for (int i = 0; i < MAX_PENDING_WRITES; i++) {
		/* The rest of a longer packet is dropped, as Linux cuts a name short. */
		char text[TASK_NAME_SIZE] = "";
		ssize_t size = read(file->readable.fd, text, sizeof(text) - 1);
		if (size <= 0)
			return size < 0;
		note_name(file, text);
	}
	return true;
}

static void on_readable(struct io_op *op, int result)
{
	struct comm_file *file = CONTAINER_OF(op, struct comm_file, readable);
	if (result >= 0 && take_writes(file))
		reactor_start(file->sandbox->reactor, op);
	else
		close_file(file);
}

static void catch_up(struct written_names *all)
{
	struct comm_file *file, *next;
	LL_FOREACH_SAFE(all->files, file, next)
		if (!take_writes(file))
			close_file(file);
}

static void forget_ended_tasks(struct sandbox *sandbox)
{
	struct written_name *name, *next;
	HASH_ITER(hh, names_of(sandbox)->names, name, next) {
		if (!task_find(sandbox, name->tid)) {
			HASH_DEL(names_of(sandbox)->names, name); // NOLINT(clang-analyzer-unix.Malloc)
			free(name);
		}
	}
}

int open_comm_for_writing(const struct proc_location *location)
{
	struct sandbox *sandbox = location->sandbox;
	struct written_names *all = names_of(sandbox);
	catch_up(all);
	forget_ended_tasks(sandbox);
	int ends[2];
	if (all->file_count >= MAX_OPEN_COMM_FILES)
		return -ENFILE;
	if (pipe2(ends, O_DIRECT | O_NONBLOCK | O_CLOEXEC))
		return or_errno(-1);
	fcntl(ends[1], F_SETFL, O_DIRECT);
	struct comm_file *file = NEW(struct comm_file);
	*file = (struct comm_file){
		.readable = {.kind = IO_POLL, .fd = ends[0], .events = POLLIN, .done = on_readable},
		.sandbox = sandbox,
		.tid = location->tid,
		.host_name = host_name_of(location->tid),
	};
	LL_APPEND(all->files, file);
	all->file_count++;
	reactor_start(sandbox->reactor, &file->readable);
	return ends[1];
}

const char *task_written_name(const struct task *task)
{
	struct written_names *all = names_of(task->sandbox);
	catch_up(all);
	const struct written_name *name;
	HASH_FIND_INT(all->names, &task->tid, name);
	return name && streq(name->host_name.text, host_name_of(task->tid).text) ? name->text : NULL;
}

static bool serve_get_name(struct call *call, struct verdict *verdict)
{
	const char *name = call->number == SYS_prctl && arg_int(call, 0) == PR_GET_NAME
				   ? task_written_name(call->task)
				   : NULL;
	if (name)
		*verdict = reply_result(guest_write(call, call->args[1], name, TASK_NAME_SIZE));
	return name;
}

static void written_names_destroy(struct sandbox *sandbox)
{
	struct written_names *all = names_of(sandbox);
	while (all->files)
		close_file(all->files);
	HASH_FREE_ALL(all->names, free);
}

struct part task_names_part = {
	.sandbox_bytes = sizeof(struct written_names),
	.hooks.serve_instead = serve_get_name,
	.hooks.sandbox_destroy = written_names_destroy,
};
