#include "supervisor/nesting/child_observer.h"

#include "base/message.h"
#include "emulation/limits/meters.h"
#include "supervisor/audit/event_json.h"
#include "supervisor/control/server.h"

/* The supervisor does nothing else meanwhile, and the file is of a guest's choosing. */
#define MAX_HASHED_BYTES (256 << 20)
#define MAX_PROGRAM_SEARCHES 16384
#define MAX_PROGRAM_SEARCH_US 1000000

/* An event as the parent would have had it. */
struct lifted_event {
	struct event event;
	struct buffer target, moved_from;
};

static void lifted_event_free(struct lifted_event *lifted)
{
	buffer_free(&lifted->target);
	buffer_free(&lifted->moved_from);
}

#define AUTO_LIFTED CLEANUP(lifted_event_free) struct lifted_event

static struct child_observer *watch_of(struct observer *observer)
{
	return CONTAINER_OF(observer, struct child_observer, observer);
}

static struct observer *observer_around(const struct sandbox *child)
{
	return child->parent->observer;
}

/* A file that the child has made or changed is none of the parent's, whatever its path. */
static struct lifted_event lift(const struct sandbox *child, const struct event *event)
{
	struct lifted_event lifted = {.event = *event};
	struct vfs_node *node = event->node;
	lifted.event.sandbox = event->sandbox ?: child->number;
	lifted.event.flag = lifted.event.flag_value = NULL;
	lifted.event.node = node && !node->inode && !node->detached ? node->lower_node : NULL;
	if (!event->call)
		return lifted;
	if (lifted.event.node)
		vfs_path(lifted.event.node, &lifted.target);
	else
		parent_path_of(&child->vfs, event->target, &lifted.target);
	if (event->moved_from)
		parent_path_of(&child->vfs, event->moved_from, &lifted.moved_from);
	lifted.event.target = lifted.target.data ?: event->target;
	lifted.event.moved_from = lifted.moved_from.data ?: event->moved_from;
	return lifted;
}

static bool send_event(struct child_observer *watch, const struct event *event, const size_t *question)
{
	Trapbox__ChildEvent packed = news_from_event(event);
	Trapbox__ChildNews news = TRAPBOX__CHILD_NEWS__INIT;
	news.event = &packed;
	news.has_question = question != NULL;
	news.question = question ? *question : 0;
	const bool is_routine =
		event->kind == EVENT_OPEN || event->kind == EVENT_CHANGE || event->kind == EVENT_LOOK;
	/* Hints are wanted only at the end, and waking their reader would slow the child down. */
	if (news_send(watch->news, &news, question || (watch->request->wants_allowed && !is_routine)))
		return true;
	if (!watch->request->wants_allowed && !question)
		return true;
	MESSAGES_TO(watch->sandbox->messages);
	if (!watch->sandbox->ended)
		notice("cannot write the audit: its reader is %d MiB behind", MAX_NEWS_BACKLOG_BYTES >> 20);
	sandbox_end_for(watch->sandbox, "error", EXIT_TRAPBOX_ERROR);
	return false;
}

static bool record(struct child_observer *watch, const struct event *event)
{
	const Trapbox__ChildRequest *request = watch->request;
	const bool is_wanted =
		event->denied ? request->wants_denials || request->wants_allowed
			      : request->wants_allowed && (event->kind != EVENT_LOOK || request->wants_looks);
	const struct observer *around = observer_around(watch->sandbox);
	bool may_go_on = true;
	if (watch->server)
		control_hear(watch->server, event);
	if (around && around->wants_allowed) {
		AUTO_LIFTED lifted = lift(watch->sandbox, event);
		may_go_on = event_tell(watch->sandbox->parent, &lifted.event);
	}
	return (!is_wanted || send_event(watch, event, NULL)) && may_go_on;
}

static void explain_trip(const struct child_observer *watch, const struct event *event, const char *why)
{
	MESSAGES_TO(watch->sandbox->messages);
	notice("ended by %s: %s %s", why, event_name(event->kind), event->target);
}

static void moving(struct child_observer *watch, const struct event *event, const char *wire)
{
	sandbox_end_for(watch->sandbox, "kill-on", EXIT_LIMIT);
	AUTO_FREE char *why = flag_text("--kill-on", wire);
	explain_trip(watch, event, why);
	struct event tripping = *event;
	tripping.denied = true;
	tripping.why = why;
	tripping.flag = NULL;
	record(watch, &tripping);
}

static bool screen(struct observer *observer, const struct event *event)
{
	struct child_observer *watch = watch_of(observer);
	struct observer *around = observer_around(watch->sandbox);
	if (watch->sandbox->ended)
		return false;
	if (around && around->screen) {
		AUTO_LIFTED lifted = lift(watch->sandbox, event);
		if (!around->screen(around, &lifted.event))
			return false;
	}
	const char *wire = kill_rules_find(&watch->kill_rules, event);
	if (wire)
		moving(watch, event, wire);
	return !wire;
}

static bool tell(struct observer *observer, const struct event *event)
{
	/* Files and programs have been screened on the way to their outcome. */
	bool is_network = event->kind == EVENT_CONNECT || event->kind == EVENT_DNS;
	return (!is_network || screen(observer, event)) && record(watch_of(observer), event);
}

static bool watches_name(struct observer *observer, const char *name)
{
	struct child_observer *watch = watch_of(observer);
	struct observer *around = observer_around(watch->sandbox);
	return kill_rules_watch_name(&watch->kill_rules, name) ||
	       (around && around->watches_name && around->watches_name(around, name));
}

static bool parent_allows_exec(const struct sandbox *child, const struct event *event)
{
	struct observer *around = observer_around(child);
	if (!around || !around->allows_exec)
		return true;
	AUTO_LIFTED lifted = lift(child, event);
	return around->allows_exec(around, &lifted.event);
}

static bool allows_exec(struct observer *observer, const struct event *event)
{
	struct child_observer *watch = watch_of(observer);
	return parent_allows_exec(watch->sandbox, event) &&
	       (!watch->request->policy->n_allow_exec || program_list_find(&watch->allowed_programs, event));
}

/* The answer comes from a guest. Connections are held to the parent's rules before they get here. */
static enum answer ask(struct observer *observer, const struct event *event)
{
	struct child_observer *watch = watch_of(observer);
	if (!screen(observer, event) ||
	    (event->kind == EVENT_EXEC && !parent_allows_exec(watch->sandbox, event)))
		return ANSWER_NO;
	for (size_t i = 0; i < watch->question_count; i++)
		if (watch->questions[i].kind == event->kind &&
		    streq(watch->questions[i].target, event->target))
			return watch->questions[i].answer;
	if (watch->question_count == MAX_QUESTIONS || !send_event(watch, event, &watch->question_count))
		return ANSWER_NO;
	watch->questions[watch->question_count++] =
		(struct child_question){event->kind, xstrdup(event->target), ANSWER_PENDING};
	return ANSWER_PENDING;
}

int child_observer_answer(struct child_observer *watch, uint64_t question, bool granted)
{
	if (question >= watch->question_count || watch->questions[question].answer != ANSWER_PENDING)
		return -EINVAL;
	watch->questions[question].answer = granted ? ANSWER_YES : ANSWER_NO;
	return 0;
}

static void hash_first_program(struct observer *observer, int fd)
{
	struct stat st;
	if (fstat(fd, &st) == 0 && st.st_size <= MAX_HASHED_BYTES)
		report_hash_program(&watch_of(observer)->outcome, fd);
}

static int list_allowed_programs(struct child_observer *watch, const struct view *view)
{
	const Trapbox__Policy *policy = watch->request->policy;
	for (size_t i = 0; i < policy->n_allow_exec; i++) {
		const char *text = policy->allow_exec[i];
		program_list_add(&watch->allowed_programs, text, view, &watch->sandbox->vfs);
		if (program_list_is_refused(&watch->allowed_programs, text, view, watch->sandbox,
					    parent_allows_exec))
			return report_error("--allow-exec %s: more than the sandbox around this one allows",
					    text);
	}
	return 0;
}

static int find_programs(struct child_observer *watch, struct view *view)
{
	struct search_budget budget = {MAX_PROGRAM_SEARCHES, own_time_us() + MAX_PROGRAM_SEARCH_US, false};
	view->budget = &budget;
	int err = list_allowed_programs(watch, view)
			  ?: kill_rules_set(&watch->kill_rules, view, &watch->sandbox->vfs);
	view->budget = NULL;
	if (err || !budget.is_spent)
		return err;
	return report_error(
		"--allow-exec, --kill-on: inside a sandbox, finding their programs can take at most %d "
		"look-ups and one second",
		MAX_PROGRAM_SEARCHES);
}

int child_observer_attach(struct child_observer *watch, struct view *view)
{
	static const struct observer nobody;
	const Trapbox__ChildRequest *request = watch->request;
	const Trapbox__Policy *policy = request->policy;
	const struct observer *around = observer_around(watch->sandbox) ?: &nobody;
	watch->observer = (struct observer){
		.wants_allowed = request->wants_allowed || policy->n_kill_on || around->wants_allowed,
		.wants_looks = request->wants_looks || around->wants_looks,
		.tell = tell,
		.screen = policy->n_kill_on || around->screen ? screen : NULL,
		.watches_name = watches_name,
		.allows_exec = policy->n_allow_exec || around->allows_exec ? allows_exec : NULL,
		.ask = request->can_ask ? ask : NULL,
		.on_first_program = request->wants_report ? hash_first_program : NULL,
	};
	const struct observer *own = &watch->observer;
	if (request->wants_denials || request->service || own->wants_allowed || own->screen ||
	    own->allows_exec || own->ask || own->on_first_program)
		watch->sandbox->observer = &watch->observer;
	return find_programs(watch, view);
}

void child_observer_tell_exit(const struct child_observer *watch, const char *reason)
{
	const struct sandbox *child = watch->sandbox;
	event_tell(child->parent, &(struct event){.kind = EVENT_EXIT,
						  .pid = child->command_pid,
						  .sandbox = child->number,
						  .target = reason});
}

void child_observer_free(struct child_observer *watch)
{
	kill_rules_free(&watch->kill_rules);
	program_list_free(&watch->allowed_programs);
	for (size_t i = 0; i < watch->question_count; i++)
		free(watch->questions[i].target);
}

static struct event event_in_parent(const struct sandbox *child, enum event_kind kind, const char *path)
{
	const struct task *caller = task_find_in_tree(child, current_request.caller);
	return (struct event){.kind = kind,
			      .pid = caller ? caller->process->pid : child->owner,
			      .sandbox = child->number,
			      .target = path,
			      .call = "open"};
}

/* By the parent's own node, so that no way of mounting, moving or copying it in the child gets past. */
bool parent_screens_file(const struct sandbox *child, struct vfs_node *node)
{
	struct observer *around = observer_around(child);
	if (!around || !around->screen)
		return true;
	MESSAGES_TO(NULL);
	AUTO_BUFFER struct buffer path = {0};
	vfs_path(node, &path);
	struct event event = event_in_parent(child, EVENT_OPEN, path.data);
	event.node = node;
	return around->screen(around, &event);
}

/* The child's own observer hears only that there is no such file. */
void parent_hears_of_hidden_name(const struct sandbox *child, struct vfs_node *dir, const char *name)
{
	if (!events_wanted(child->parent))
		return;
	MESSAGES_TO(NULL);
	AUTO_BUFFER struct buffer folder = {0};
	vfs_path(dir, &folder);
	AUTO_FREE char *path = path_join(folder.data, name);
	struct event event = event_in_parent(child, EVENT_LOOK, path);
	event.denied = true;
	event.why = "hidden";
	event.error = -ENOENT;
	event.obstacle = OBSTACLE_HIDDEN;
	event_tell(child->parent, &event);
}
