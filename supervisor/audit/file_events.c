/*
 * The path code tells where each walk of a call led, and the dispatcher how the call came out. Without an
 * observer each step is one test.
 */
#include "emulation/core/table.h"
#include "supervisor/audit/call_events.h"
#include "vfs/core/lower.h"
#include "vfs/fs/overlay/overlay.h"

#define MAX_TOUCHES 2 /* rename and link have two paths */

struct touch {
	struct vfs_node *node, *dir; /* good for the request */
	char name[NAME_MAX + 2];
	enum obstacle obstacle;
	struct buffer path, spelled; /* empty until someone needs them */
};

struct file_trail {
	const struct call *call; /* NULL between requests */
	enum event_kind kind;
	struct touch touches[MAX_TOUCHES];
	size_t count;
};

/* A task has one from its first call under an observer. */
struct task_trail {
	struct file_trail *trail;
};

TASK_STATE(task_trail, task_trail, call_events_part)

static void free_trail(struct task *task)
{
	AUTO_FREE struct file_trail *trail = TAKE(task_trail(task)->trail);
	for (size_t i = 0; trail && i < MAX_TOUCHES; i++) {
		buffer_free(&trail->touches[i].path);
		buffer_free(&trail->touches[i].spelled);
	}
}

static void begin_trail(const struct call *call)
{
	if (!sandbox_of(call)->observer)
		return;
	struct file_trail *trail = task_trail(call->task)->trail =
		task_trail(call->task)->trail ?: NEW(struct file_trail);
	trail->call = call;
	trail->kind = kind_of_call(call->number);
	trail->count = 0;
}

static bool is_rename(int number)
{
	return number == SYS_rename || number == SYS_renameat || number == SYS_renameat2;
}

static void set_joined_path(struct buffer *out, const struct vfs_node *dir, const char *rest)
{
	vfs_path(dir, out);
	buffer_add_text(out, "/");
	buffer_add_text(out, rest);
	AUTO_FREE char *normal = path_normalize(out->data);
	buffer_set_length(out, 0);
	buffer_add_text(out, normal);
}

/* Walks as far as there are files, through dangling links too, and takes the rest as it is spelled. */
static void set_intended_path(struct buffer *out, const struct walk_outcome *outcome)
{
	struct vfs_walk step = {.user = outcome->walk->user, .root = outcome->walk->root};
	AUTO_FREE char *path = xstrdup(outcome->path);
	char *rest = path;
	step.start = *path == '/' ? step.root : outcome->walk->start;
	while (*(rest += strspn(rest, "/"))) {
		size_t length = strcspn(rest, "/");
		AUTO_FREE char *name = xstrndup(rest, length);
		struct vfs_node *node, *end;
		char target[PATH_MAX];
		if (!vfs_is_dir(step.start) || vfs_walk(&step, name, false, &node))
			break;
		if (vfs_type(node) != S_IFLNK || (!rest[length] && !outcome->followed)) {
			step.start = node;
			rest += length;
		} else if (node->is_magic_link && vfs_walk(&step, name, true, &end) == 0 && end->parent) {
			step.start = end;
			rest += length;
		} else if (++step.links_followed <= VFS_MAX_SYMLINKS &&
			   vfs_read_link(node, step.user, target) == 0) {
			AUTO_FREE char *old = path;
			path = rest = xprintf("%s%s", target, rest + length);
			step.start = *path == '/' ? step.root : step.start;
		} else {
			break;
		}
	}
	set_joined_path(out, step.start, rest);
}

static bool shows_only_public_files(const struct vfs_node *node)
{
	return node->mount->host && node->mount->host->options.public_only;
}

static bool has_guarded_paths(const struct vfs_mount *mount)
{
	return mount->host && !mount->store && mount->host->hidden && mount->host->hidden->guarded.count;
}

static enum obstacle obstacle_of_walk(const struct vfs *vfs, const struct walk_outcome *outcome)
{
	const struct vfs_node *dir = outcome->walk ? outcome->walk->last_dir : NULL;
	if (!dir || (outcome->err != -ENOENT && outcome->err != -EACCES))
		return OBSTACLE_NONE;
	if (outcome->err == -EACCES)
		return shows_only_public_files(dir) ? OBSTACLE_NOT_PUBLIC : OBSTACLE_NONE;
	if (current_request.met_hidden)
		return OBSTACLE_HIDDEN;
	if (!vfs_is_mount_root(dir) && !dir->leads_to_mount)
		return OBSTACLE_NONE;
	if (dir->mount == vfs->root->mount && !dir->mount->host)
		return OBSTACLE_NOT_MOUNTED;
	bool is_private = dir->mount == vfs->root->mount ||
			  (!dir->mount->host && dir->mount->store && !dir->mount->read_only);
	return is_private ? OBSTACLE_PRIVATE_FOLDER : OBSTACLE_NONE;
}

static struct event describe(const struct file_trail *trail, struct touch *touch)
{
	if (!touch->path.length && touch->node)
		vfs_path(touch->node, &touch->path);
	else if (!touch->path.length)
		set_joined_path(&touch->path, touch->dir, touch->name);
	bool is_new_name = touch != trail->touches && is_rename(trail->call->number);
	return (struct event){
		.kind = trail->kind,
		.pid = trail->call->task->process->pid,
		.target = touch->path.data,
		.call = syscall_entry(trail->call->number)->name,
		.spelled = touch->spelled.length ? touch->spelled.data : NULL,
		.moved_from = is_new_name && trail->touches->path.length ? trail->touches->path.data : NULL,
		.node = touch->node,
	};
}

static struct touch *add_touch(struct file_trail *trail, const struct walk_outcome *outcome)
{
	/* An exec may walk to any number of interpreters, of which the last can be the one that fails. */
	trail->count = MIN(trail->count, MAX_TOUCHES - 1);
	struct touch *touch = &trail->touches[trail->count++];
	touch->node = outcome->err ? NULL : outcome->node;
	touch->dir = NULL;
	buffer_set_length(&touch->path, 0);
	buffer_set_length(&touch->spelled, 0);
	if (outcome->err) {
		set_intended_path(&touch->path, outcome);
	} else if (!touch->node) {
		touch->dir = outcome->parent->dir;
		strcpy(touch->name, outcome->parent->name);
	}
	return touch;
}

static bool names_folder(const struct touch *touch)
{
	struct vfs_node *node;
	return touch->dir && !is_dot_or_dot_dot(touch->name) &&
	       vfs_lookup(touch->dir, touch->name, &node) == 0 && vfs_is_dir(node);
}

static int note_walk(struct task *task, const struct walk_outcome *outcome)
{
	struct file_trail *trail = task_trail(task)->trail;
	if (!trail || !trail->call)
		return 0;
	struct observer *observer = task->sandbox->observer;
	if (trail->call->opens_to_change)
		trail->kind = EVENT_CHANGE;
	bool is_look = trail->kind == EVENT_LOOK;
	bool is_watched = is_look ? observer->wants_looks : observer->wants_allowed || observer->screen;
	enum obstacle obstacle = obstacle_of_walk(&task->sandbox->vfs, outcome);
	bool has_path = outcome->err ? outcome->walk && outcome->walk->last_dir
				     : !outcome->node || outcome->node->parent ||
					       outcome->node == task->sandbox->vfs.root;
	/* A walk that succeeded is cheap to note, and its call may yet be denied. */
	if (!has_path || !(is_watched || obstacle || !(outcome->err || is_look)))
		return 0;

	struct touch *touch = add_touch(trail, outcome);
	touch->obstacle = obstacle;
	if (outcome->walk && (observer->screen || observer->wants_looks))
		set_joined_path(&touch->spelled,
				*outcome->path == '/' ? outcome->walk->root : outcome->walk->start,
				outcome->path);
	if (is_look || !observer->screen)
		return 0;
	struct event event = describe(trail, touch);
	event.moves_folder = event.moved_from && (names_folder(trail->touches) || names_folder(touch));
	if (observer->screen(observer, &event))
		return 0;
	trail->call = NULL;
	return -EACCES;
}

static bool is_withheld(const struct touch *touch)
{
	struct vfs_node *node = touch->node;
	if (!node && (is_dot_or_dot_dot(touch->name) || vfs_lookup(touch->dir, touch->name, &node)))
		return false;
	return node->substitution.is_withheld && !node->inode;
}

static enum obstacle obstacle_of_call(const struct file_trail *trail, const struct touch *touch, int err)
{
	const struct vfs *vfs = &sandbox_of(trail->call)->vfs;
	const struct vfs_node *place = touch->node ?: touch->dir;
	if (touch->obstacle || !place)
		return touch->obstacle;
	if (err == -EROFS && (place->mount->read_only || has_guarded_paths(place->mount)))
		return OBSTACLE_READ_ONLY;
	if (err == -EACCES && trail->kind == EVENT_OPEN && shows_only_public_files(place))
		return OBSTACLE_NOT_PUBLIC;
	if (err == -EACCES && vfs->hidden_below_request == vfs->epoch)
		return touch == trail->touches ? OBSTACLE_HIDDEN_BELOW : OBSTACLE_NONE;
	bool met_hidden = current_request.met_hidden && (err == -ENOENT || err == -EACCES);
	if (err == -EACCES && is_withheld(touch))
		return OBSTACLE_WITHHELD;
	return met_hidden && !touch->node ? OBSTACLE_HIDDEN : OBSTACLE_NONE;
}

static void end_trail(const struct call *call, struct verdict verdict)
{
	static const char *const reasons[] = {
		[OBSTACLE_HIDDEN] = "hidden",
		[OBSTACLE_HIDDEN_BELOW] = "a hidden file is in it",
		[OBSTACLE_WITHHELD] = "it differs from what git has",
		[OBSTACLE_NOT_MOUNTED] = "not mounted",
		[OBSTACLE_PRIVATE_FOLDER] = "not mounted",
		[OBSTACLE_READ_ONLY] = "read-only",
		[OBSTACLE_NOT_PUBLIC] = "not readable by every user of the host",
	};
	struct sandbox *sandbox = sandbox_of(call);
	struct file_trail *trail = task_trail(call->task)->trail;
	if (!trail || !trail->call)
		return;
	int err = verdict.kind == VERDICT_RESULT ? (int)MIN(verdict.value, 0) : 0;
	bool comes_again = err == -ESTALE || call->comes_again;
	for (size_t i = 0; i < trail->count && !comes_again; i++) {
		struct touch *touch = &trail->touches[i];
		enum obstacle obstacle = err ? obstacle_of_call(trail, touch, err) : OBSTACLE_NONE;
		/* A program that is found has an event of its own. */
		if (!obstacle && (!events_wanted(sandbox) || trail->kind == EVENT_EXEC))
			continue;
		struct event event = describe(trail, touch);
		event.error = err;
		event.obstacle = obstacle;
		event.denied = obstacle;
		event.why = reasons[obstacle];
		event_tell(sandbox, &event);
	}
	trail->call = NULL;
}

struct part call_events_part = {
	.task_bytes = sizeof(struct task_trail),
	.hooks.task_end = free_trail,
	.hooks.attempt_begin = begin_trail,
	.hooks.attempt_end = end_trail,
	.hooks.path_walked = note_walk,
	.hooks.program_may_run = exec_permission,
};
