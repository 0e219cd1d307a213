#include "supervisor/nesting/child.h"

#include "base/clock.h"
#include "base/message.h"
#include "emulation/core/table.h"
#include "emulation/fast/fast_path.h"
#include "emulation/files/output_meter.h"
#include "emulation/limits/limits.h"
#include "emulation/net/network.h"
#include "emulation/process/command.h"
#include "emulation/proxied/proxied.h"
#include "supervisor/audit/audit.h"
#include "supervisor/gateway/gateway.h"
#include "supervisor/launch/launch.h"
#include "supervisor/nesting/ceiling.h"
#include "supervisor/nesting/child_parts.h"
#include "supervisor/nesting/request.h"
#include "supervisor/policy/policy.h"
#include "vfs/fs/overlay/overlay.h"
#include "vfs/store/journal/segment.h"
#include "vfs/store/open.h"

#define DRAIN_MS 2000
#define DRAIN_CHECK_MS 5

static struct short_text folder_name(const struct child *child)
{
	return short_printf("child-%u", child->sandbox.number);
}

static void destroy(struct child *child)
{
	struct sandbox *sandbox = &child->sandbox;
	sandbox->observer = NULL;
	child->stage = CHILD_GOING;
	reactor_cancel(sandbox->reactor, &child->ending);
	timer_disarm(sandbox->reactor, &child->drain);
	child_streams_close(child);
	nest_leave(sandbox);
	vfs_unref(child->first_folder);
	sandbox_destroy(sandbox);
	for (size_t i = 0; i < ARRAY_SIZE(child->state.stores); i++)
		store_close(&child->state.stores[i]);
	parent_view_close(&child->parent_view);
	if (sandbox->vfs.run_fd >= 0)
		remove_tree(sandbox->parent->vfs.run_fd, folder_name(child).text);
	close_fd(&sandbox->vfs.run_fd);
	close_fd(&child->loader);
	close_fd(&child->news_reader);
	news_writer_close(&child->news);
	child_observer_free(&child->watch);
	view_free(&child->view);
	strings_free(&child->messages);
	child_request_free(&child->request);
	free(child);
}

static void send_outcome(struct child *child, int exit_status)
{
	const struct sandbox *sandbox = &child->sandbox;
	const struct limits *limits = limits_of(sandbox);
	AUTO_STRINGS struct strings mechanisms = {0};
	if (child->request->wants_report)
		report_list_mechanisms(sandbox, &mechanisms);
	Trapbox__ChildOutcome outcome = {
		.base = PROTOBUF_C_MESSAGE_INIT(&trapbox__child_outcome__descriptor),
		.exit_status = exit_status,
		.command_has_ended = sandbox->command_has_ended && exit_status == sandbox->exit_status,
		.command_pid = sandbox->command_pid,
		.end_signal = sandbox->end_signal,
		.end_reason = (char *)sandbox->end_reason,
		.ending_limit = limits->ending_limit,
		.refusing_limits = limits->refusing_limits,
		.n_limits = LIMIT_COUNT,
		.limits = (uint64_t *)limits->values,
		.peak_memory = limits->peak_memory,
		.user_ns = limits->ended_user_ns,
		.system_ns = limits->ended_system_ns,
		.program_sha256 = child->watch.outcome.program_sha256,
		.n_mechanisms = mechanisms.count,
		.mechanisms = mechanisms.items,
		.n_messages = child->messages.count,
		.messages = child->messages.items,
		.output_bytes = output_meter_of(sandbox)->bytes,
		.killed_leftovers = leftovers_of(sandbox)->killed,
	};
	Trapbox__ChildNews news = TRAPBOX__CHILD_NEWS__INIT;
	news.outcome = &outcome;
	news_send(&child->news, &news, true);
}

static int save_changes(struct child *child)
{
	MESSAGES_TO(&child->messages);
	if (child->state.changes->is_foreign)
		overlays_end_command(&child->sandbox.vfs, child->state.changes, false);
	int err = store_finish(child->state.changes);
	return err ? report_errno(err, "the last changes were not recorded") : 0;
}

static int finish_output(struct child *child)
{
	MESSAGES_TO(&child->messages);
	int err = network_finish(&child->sandbox);
	return proxied_io_finish(&child->sandbox) ?: err;
}

static void finish(struct child *child)
{
	struct sandbox *sandbox = &child->sandbox;
	child_server_close(child);
	const bool lost_output = finish_output(child) < 0;
	int status = limits_finish(sandbox, lost_output ? EXIT_TRAPBOX_ERROR : sandbox->exit_status);
	if (save_changes(child))
		status = EXIT_TRAPBOX_ERROR;
	child_observer_tell_exit(&child->watch, audit_reason(sandbox, status));
	send_outcome(child, status);
	child->stage = CHILD_FINISHED;
}

static bool is_draining(struct child *child)
{
	child->drain_ms = child->drain_ms ?: monotonic_ms() + DRAIN_MS;
	return network_wind_down(&child->sandbox) ||
	       (child_server_is_writing(child) && monotonic_ms() < child->drain_ms);
}

static void on_drain_timer(struct timer *timer)
{
	nest_note_change(&CONTAINER_OF(timer, struct child, drain)->sandbox);
}

static void on_ending(struct io_op *op, int result UNUSED)
{
	struct child *child = CONTAINER_OF(op, struct child, ending);
	struct sandbox *sandbox = &child->sandbox;
	processes_kill(sandbox);
	if (sandbox->tasks || sandbox->children)
		return;
	if (child->stage == CHILD_LIVE && is_draining(child)) {
		timer_arm(sandbox->reactor, &child->drain, DRAIN_CHECK_MS);
		return;
	}
	if (child->stage == CHILD_LIVE)
		finish(child);
	const struct sandbox *parent = sandbox->parent;
	if (!child->news.backlog.length || parent->ended || !task_find(parent, sandbox->owner))
		destroy(child);
}

static void on_news_drained(struct news_writer *news)
{
	nest_note_change(&CONTAINER_OF(news, struct child, news)->sandbox);
}

void nesting_destroy_children(struct sandbox *sandbox)
{
	while (sandbox->children) {
		struct child *child = child_of(sandbox->children);
		sandbox_end(&child->sandbox, EXIT_TRAPBOX_ERROR);
		nesting_destroy_children(&child->sandbox);
		if (child->stage == CHILD_LIVE)
			finish(child);
		destroy(child);
	}
}

static bool screen_parents_file(struct parent_view *parent_view, struct vfs_node *node)
{
	return parent_screens_file(&CONTAINER_OF(parent_view, struct child, parent_view)->sandbox, node);
}

static void on_hidden_name(struct parent_view *parent_view, struct vfs_node *dir, const char *name)
{
	parent_hears_of_hidden_name(&CONTAINER_OF(parent_view, struct child, parent_view)->sandbox, dir,
				    name);
}

/* Its name is ours, and it lies in the parent's run folder, which no guest sees. */
static int open_scratch_store(struct child *child)
{
	struct vfs *vfs = &child->sandbox.vfs;
	const int outer_folder = child->sandbox.parent->vfs.run_fd;
	const struct short_text name = folder_name(child);
	vfs->run_fd = or_errno(mkdirat(outer_folder, name.text, 0700))
			      ?: or_errno(openat(outer_folder, name.text,
						 O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
	char path[PATH_MAX];
	int err = vfs->run_fd < 0 ? vfs->run_fd : read_link_at(AT_FDCWD, fd_path(vfs->run_fd).text, path);
	if (!err) {
		/* These would name the host's path. */
		AUTO_STRINGS struct strings unsaid = {0};
		MESSAGES_TO(&unsaid);
		err = store_open(child->state.scratch, path, STORE_SCRATCH);
	}
	if (!err)
		store_join_pool(child->state.scratch, &vfs_lowest(vfs)->upper_stores);
	return err ? report_errno(err, "cannot make a folder for the sandbox") : 0;
}

static int open_stores(struct child *child)
{
	const Trapbox__ChildRequest *request = child->request;
	struct state *state = &child->state;
	state->directory.path = request->state_directory;
	state->lifetime = request->store_has_all ? STATE_KEPT : STATE_DROPPED;
	state->scratch = &state->stores[0];
	state->changes = &state->stores[request->store ? 1 : 0];
	state->temporary = request->store_has_all ? state->changes : state->scratch;
	int err = open_scratch_store(child);
	if (err || !request->store)
		return err;
	err = store_open_foreign(state->changes, &child->parent_view, request->store,
				 request->is_kept ? STORE_KEPT : STORE_FORKED);
	return err ?: state_clear_leftovers(state);
}

/* The filter is inherited, so the child has every trap that the parent has. */
static int take_mechanisms(struct child *child)
{
	struct sandbox *sandbox = &child->sandbox;
	const struct sandbox *parent = sandbox->parent;
	const Trapbox__Policy *policy = child->request->policy;
	/* It may be off there because of a guest's own filter, which is inherited too. */
	fast_path_setting(sandbox)->is_wanted = !policy->no_fast_path && parent->vfs.cache;
	sandbox->traps_by_ptrace = parent->traps_by_ptrace;
	if (parent->is_strict || policy->level == LEVEL_STRICT)
		sandbox_make_strict(sandbox);
	if (policy->nesting == TRAPBOX__POLICY__NESTING__OFF)
		nesting_forbid(sandbox);
	if (policy->has_trap && (policy->trap == TRAPBOX__POLICY__TRAP__PTRACE) != parent->traps_by_ptrace)
		return report_error("--trap: a sandbox traps as the one around it does, which is by %s",
				    parent->traps_by_ptrace ? "ptrace" : "notify");
	if (proxied_io_of(parent) && policy->has_io && policy->io != TRAPBOX__POLICY__IO__PROXIED)
		return report_error(
			"--io direct: more than the sandbox around this one has, which is proxied");
	return proxied_io_of(parent) || policy->io == TRAPBOX__POLICY__IO__PROXIED ? proxied_io_start(sandbox)
										   : 0;
}

uint64_t child_held_bytes(struct sandbox *sandbox)
{
	const struct child *child = child_of(sandbox);
	if (child->stage == CHILD_UNBUILT || child->stage == CHILD_GOING)
		return 0;
	return child->news.backlog.length + child_server_bytes(child) + segments_memory(child->state.changes);
}

static int build(struct child *child)
{
	const Trapbox__ChildRequest *request = child->request;
	struct sandbox *sandbox = &child->sandbox;
	sandbox->command_name = request->command_name;
	limits_of(sandbox)->measures_peak = request->wants_report;
	int err = ceiling_check_user(sandbox, &child->parent_view.user, child->request->policy->image);
	err = err ?: ceiling_configure_network(sandbox, request);
	err = err ?: child_request_plan_view(request, &child->view);
	child->view.parent_view = &child->parent_view;
	err = err ?: open_stores(child);
	err = err ?: view_mount(&child->view, sandbox, &child->state);
	err = err ?: ceiling_configure_limits(sandbox, request->policy, request->named_limits);
	err = err ?: view_find_first_folder(&child->view, &sandbox->vfs, &child->first_folder);
	vfs_ref(child->first_folder);
	err = err ?: child_observer_attach(&child->watch, &child->view);
	err = err ?: gateway_attach(sandbox, &child->view, child->state.scratch, request->service);
	err = err ?: take_mechanisms(child);
	child->loader = err ?: launch_make_loader(sandbox);
	if (child->loader < 0)
		return child->loader;
	child->news_reader = news_writer_open(&child->news, sandbox->reactor);
	return child->news_reader < 0 ? report_errno(child->news_reader, "pipe") : 0;
}

struct sandbox *nesting_make_child(struct task *asker, const void *bytes, size_t size,
				   struct strings *refusal)
{
	MESSAGES_TO(refusal);
	struct sandbox *parent = asker->sandbox;
	CLEANUP(child_request_free) Trapbox__ChildRequest *request = NULL;
	if (nest_check_room(parent) || child_request_read(bytes, size, &request))
		return NULL;
	struct child *child = NEW(struct child);
	struct sandbox *sandbox = &child->sandbox;
	sandbox_init(sandbox, parent->reactor, -1, request->user->uid, request->user->gid);
	nest_join(sandbox, parent, asker->process->pid);
	child->request = TAKE(request);
	child->loader = child->news_reader = -1;
	child->news.drained = on_news_drained;
	child->watch =
		(struct child_observer){.sandbox = sandbox, .request = child->request, .news = &child->news};
	child->parent_view = (struct parent_view){.screen = screen_parents_file, .on_hidden = on_hidden_name};
	const struct vfs_user user = task_user(asker);
	parent_view_open_to(&child->parent_view, &sandbox->vfs, asker->fs->root, &user);
	if (build(child) || parent->ended) {
		destroy(child);
		return NULL;
	}
	child->stage = CHILD_LIVE;
	child->ending.done = on_ending;
	child->drain.fire = on_drain_timer;
	sandbox->messages = &child->messages;
	if (child->request->service)
		child_server_open(child);
	limits_start(sandbox);
	return sandbox;
}
