/* A process's status, stat, comm and limits: the host's, with what is virtual put in. */
#include <sys/wait.h>

#include "base/clock.h"
#include "emulation/procfs/files.h"
#include "emulation/procfs/names.h"

enum stat_field {
	STAT_STATE = 3,
	STAT_PARENT = 4,
	STAT_START_TIME = 22,
};

static bool has_unseen_stop(pid_t tid)
{
	siginfo_t info = {0};
	return waitid(P_PID, tid, &info, WSTOPPED | WNOHANG | WNOWAIT | __WALL) == 0 && info.si_pid;
}

/* The task that is asking would be running on Linux, and one that its tracer holds, stopped. */
static char shown_state(const struct task *task, char host_state)
{
	if (task && host_state == 't' && ASK_HOOKS(is_kept_stopped, task))
		return 't';
	if (task && host_state == 't')
		return has_unseen_stop(task->tid) ? 'R' : 'T';
	if (task && task->tid == current_request.caller)
		return 'R';
	return host_state;
}

static pid_t shown_parent(const struct proc_location *location, const char *host_pid)
{
	pid_t pid = (pid_t)strtol(host_pid, NULL, 10);
	return process_find(location->sandbox, pid) ? parent_as_shown(location->process, pid) : 0;
}

static const char *written_name(const struct proc_location *location)
{
	return location->task && location->task->tid == location->tid ? task_written_name(location->task)
								      : NULL;
}

int write_comm(const struct proc_location *location, struct buffer *out)
{
	const char *name = written_name(location);
	if (!name)
		return read_host_twin(location, out);
	buffer_printf(out, "%s\n", name);
	return 0;
}

static void add_stat_field(const struct proc_location *location, int index, const char *field,
			   struct buffer *out)
{
	if (index == STAT_STATE) {
		buffer_printf(out, " %c", shown_state(location->task, *field));
	} else if (index == STAT_PARENT) {
		buffer_printf(out, " %d", shown_parent(location, field));
	} else if (index == STAT_START_TIME) {
		const struct timespec boot = location->sandbox->started;
		long ticks =
			boot.tv_sec * TICKS_PER_SECOND + boot.tv_nsec / (NS_PER_SECOND / TICKS_PER_SECOND);
		buffer_printf(out, " %ld", MAX(strtol(field, NULL, 10) - ticks, 0));
	} else {
		buffer_printf(out, " %s", field);
	}
}

int write_stat(const struct proc_location *location, struct buffer *out)
{
	AUTO_BUFFER struct buffer host = {0};
	int err = read_host_twin(location, &host);
	/* The name may hold anything, parentheses too. */
	char *name_end = err ? NULL : strrchr(buffer_text(&host), ')');
	if (!name_end)
		return err ?: -ESRCH;
	const char *name = written_name(location);
	const char *host_name = strchr(host.data, '(') + 1;
	buffer_printf(out, "%d (%.*s)", pid_as_shown(location->sandbox, location->tid),
		      name ? (int)strlen(name) : (int)(name_end - host_name), name ?: host_name);
	int index = STAT_STATE;
	char *rest;
	for (char *field = strtok_r(name_end + 1, " \n", &rest); field; field = strtok_r(NULL, " \n", &rest))
		add_stat_field(location, index++, field, out);
	buffer_add_text(out, "\n");
	return 0;
}

static void add_ids(struct buffer *out, const struct id_set *ids)
{
	buffer_printf(out, "%u\t%u\t%u\t%u", ids->real, ids->effective, ids->saved, ids->fs);
}

/* These two give false for a line that is not theirs. */
static bool add_credential(const struct credentials *credentials, const char *key, struct buffer *out)
{
	if (streq(key, "Uid")) {
		add_ids(out, &credentials->uid);
	} else if (streq(key, "Gid")) {
		add_ids(out, &credentials->gid);
	} else if (streq(key, "Groups")) {
		for (size_t i = 0; i < credentials->group_count; i++)
			buffer_printf(out, "%s%u", i ? " " : "", credentials->groups[i]);
		buffer_add_text(out, " ");
	} else if (starts_with(key, "Cap")) {
		buffer_printf(out, "%016lx",
			      streq(key, "CapInh")   ? credentials->inheritable_caps
			      : streq(key, "CapPrm") ? credentials->permitted_caps
			      : streq(key, "CapEff") ? credentials->effective_caps
			      : streq(key, "CapBnd") ? credentials->bounding_caps
						     : 0);
	} else {
		return false;
	}
	return true;
}

static bool add_virtual_value(const struct proc_location *location, const char *key, const char *value,
			      struct buffer *out)
{
	if (streq(key, "Name") && written_name(location)) {
		for (const char *next = written_name(location); *next; next++)
			buffer_add_text(out, *next == '\n' ? "\\n" : (char[]){*next, '\0'});
	} else if (streq(key, "State")) {
		char state = shown_state(location->task, *value);
		buffer_add_text(out, state == 'R' ? "R (running)" : state == 'T' ? "T (stopped)" : value);
	} else if (streq(key, "Umask") && location->task) {
		buffer_printf(out, "%04o", location->task->fs->umask);
	} else if (streq(key, "PPid")) {
		buffer_printf(out, "%d", shown_parent(location, value));
	} else if (streq(key, "Pid") || streq(key, "NSpid")) {
		buffer_printf(out, "%d", pid_as_shown(location->sandbox, location->tid));
	} else if (streq(key, "Tgid") || streq(key, "NStgid")) {
		buffer_printf(out, "%d", pid_as_shown(location->sandbox, location->pid));
	} else if (streq(key, "TracerPid")) {
		buffer_printf(out, "%d", location->task ? ASK_HOOKS(guest_tracer, location->task) : 0);
	} else if (streq(key, "Ngid")) {
		buffer_add_text(out, "0");
	} else if (streq(key, "SigQ")) {
		/* The count is of all the host user's processes. */
		buffer_printf(out, "0%s", strchrnul(value, '/'));
	} else {
		return false;
	}
	return true;
}

int write_status(const struct proc_location *location, struct buffer *out)
{
	AUTO_BUFFER struct buffer host = {0};
	int err = read_host_twin(location, &host);
	if (err)
		return err;
	const uint32_t uid = location->process->zombie_uid, gid = location->process->zombie_gid;
	const struct credentials of_zombie = {.uid = {uid, uid, uid, uid}, .gid = {gid, gid, gid, gid}};
	FOR_EACH_LINE(key, &host) {
		char *colon = strstr(key, ":\t");
		if (!colon)
			continue;
		*colon = '\0';
		buffer_printf(out, "%s:\t", key);
		if (!add_credential(location->task ? location->task->credentials : &of_zombie, key, out) &&
		    !add_virtual_value(location, key, colon + 2, out))
			buffer_add_text(out, colon + 2);
		buffer_add_text(out, "\n");
	}
	return 0;
}

static struct short_text limit_text(rlim_t limit)
{
	return limit == RLIM_INFINITY ? short_printf("unlimited") : decimal(limit);
}

static rlim_t limit_in(const char *text)
{
	return starts_with(text, "unlimited") ? RLIM_INFINITY : strtoull(text, NULL, 10);
}

static void add_limit(const struct process *process, int resource, const char *line, struct buffer *out)
{
	enum {
		SOFT_COLUMN = 26,
		HARD_COLUMN = 47,
		UNITS_COLUMN = 68
	};
	if (resource < 0 || strlen(line) < UNITS_COLUMN) {
		buffer_printf(out, "%s\n", line);
		return;
	}
	const struct rlimit real = {limit_in(line + SOFT_COLUMN), limit_in(line + HARD_COLUMN)};
	const struct rlimit shown = rlimit_as_shown(&process->rlimits, resource, real);
	buffer_printf(out, "%.*s%-20s %-20s %s\n", SOFT_COLUMN, line, limit_text(shown.rlim_cur).text,
		      limit_text(shown.rlim_max).text, line + UNITS_COLUMN);
}

/* After a heading, the lines are in the order of the resources' numbers. */
int write_limits(const struct proc_location *location, struct buffer *out)
{
	AUTO_BUFFER struct buffer host = {0};
	int err = read_host_twin(location, &host), resource = -1;
	FOR_EACH_LINE(line, &host)
		add_limit(location->process, resource++, line, out);
	return err;
}
