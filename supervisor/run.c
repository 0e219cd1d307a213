#include "supervisor/run.h"

#include "base/clock.h"
#include "base/message.h"
#include "emulation/fast/fast_path.h"
#include "emulation/limits/limits.h"
#include "emulation/measure/extra_traps.h"
#include "emulation/process/command.h"
#include "emulation/proxied/proxied.h"
#include "supervisor/audit/asker.h"
#include "supervisor/audit/record_file.h"
#include "supervisor/audit/stats_output.h"
#include "supervisor/confinement/confinement.h"
#include "supervisor/gateway/gateway.h"
#include "supervisor/gateway/secrets.h"
#include "supervisor/image/images.h"
#include "supervisor/launch/doctor.h"
#include "supervisor/launch/trap_choice.h"
#include "supervisor/nesting/child.h"
#include "supervisor/nesting/inner.h"
#include "supervisor/policy/command_line.h"
#include "supervisor/policy/http_options.h"
#include "supervisor/policy/limit_options.h"
#include "supervisor/policy/network_options.h"
#include "supervisor/repeat/repeat.h"
#include "supervisor/strace/strace.h"
#include "supervisor/supervise.h"
#include "supervisor/view/view.h"
#include "supervisor/wiring.h"
#include "vfs/review/diff.h"

struct run {
	const Trapbox__Policy *named; /* by the user, now */
	Trapbox__Policy *given;       /* by the user, now and in earlier runs of a kept sandbox */
	Trapbox__Policy *policy;      /* the effective one */
	struct state state;
	struct image image;
	struct strings arguments;
	struct view view;
	struct reactor reactor;
	struct sandbox sandbox;
	struct command command;
	mode_t own_umask;
	struct audit *audit;
	struct timespec began;       /* as files are stamped */
	struct run_service *service; /* NULL for one command */
};

static void use_image(struct run *run)
{
	const struct state *state = &run->state;
	AUTO_FREE char *store_path = state->lifetime == STATE_KEPT
					     ? sandbox_folder_path(&state->directory, state->name)
					     : run_folder_path(&state->directory, state->run_name);
	if (state->is_fork || (state->lifetime == STATE_KEPT && !state->is_new))
		images_look_for_accounts(&run->image, run->policy, store_path);
	run->view.image = &run->image;
	/* As in Docker. The caller's would end up in what is committed. */
	run->command.umask = S_IWGRP | S_IWOTH;
}

static int settle_policy(struct run *run, const struct policy_sources *sources)
{
	run->given = policy_with_earlier(sources, &run->state.policy);
	struct state *state = &run->state;
	if (!run->given || policy_check_http(run->given) ||
	    (policy_needs_gateway(run->given) && !is_inside_sandbox() && gateway_start(run->given)) ||
	    images_choose(&run->image, run->given, &state->policy, &state->directory, state->run_fd))
		return -EINVAL;
	run->policy = policy_effective(run->given);
	if (run->policy->image)
		use_image(run);
	if (run->service)
		return 0;
	const int err =
		images_make_command(&run->image, run->policy, run->command.arguments, &run->arguments);
	run->command.arguments = run->arguments.items;
	return err;
}

static int begin_state(struct run *run)
{
	if (run->state.lifetime == STATE_DROPPED)
		return state_begin(&run->state, &run->sandbox.vfs, NULL, NULL, 0);
	/* A later run goes on in the same workspace, wherever it is started. */
	AUTO_POLICY Trapbox__Policy *kept = policy_for_keeping(run->given);
	if (run->view.workspace && !kept->workspace)
		kept->workspace = xstrdup(run->view.workspace);
	if (!run->view.workspace)
		kept->has_no_workspace = kept->no_workspace = true;
	AUTO_FREE uint8_t *packed = xalloc(trapbox__policy__get_packed_size(kept));
	CLEANUP(granted_mounts_free) struct granted_mounts mounts = {0};
	view_list_granted(&run->view, &mounts);
	return state_begin(&run->state, &run->sandbox.vfs, &mounts, packed,
			   trapbox__policy__pack(kept, packed));
}

static int set_up_sandbox(struct run *run)
{
	struct sandbox *sandbox = &run->sandbox;
	if (run->policy->level == LEVEL_STRICT)
		sandbox_make_strict(sandbox);
	if (run->policy->nesting == TRAPBOX__POLICY__NESTING__OFF)
		nesting_forbid(sandbox);
	int err = state_open_stores(&run->state, &run->view.hidden);
	err = err ?: view_mount(&run->view, sandbox, &run->state);
	err = err ?: network_configure(sandbox, run->policy, run->state.scratch);
	err = err ?: view_find_first_folder(&run->view, &sandbox->vfs, &run->command.cwd);
	/* Each command of a long-lived sandbox finds its folder afresh. */
	if (run->service)
		run->command.cwd = sandbox->vfs.root;
	err = err ?: limits_configure(sandbox, run->policy);
	err = err ?: audit_attach(run->audit, sandbox, run->own_umask);
	err = err ?: gateway_attach(sandbox, &run->view, run->state.scratch, run->service);
	err = err ?: begin_state(run);
	return err || run->policy->io != TRAPBOX__POLICY__IO__PROXIED ? err : proxied_io_start(sandbox);
}

static int set_up_measuring(struct sandbox *sandbox, const Trapbox__Policy *policy)
{
	int err = 0;
	for (size_t i = 0; !err && i < policy->n_trap_also; i++)
		err = extra_traps_add(sandbox, policy->trap_also[i]);
	if (!err && policy->stats)
		stats_start(sandbox);
	return err;
}

static int supervise_within_limits(struct run *run)
{
	struct run_service *service = run->service;
	const struct confinement confinement = {&run->view, &run->state, &run->sandbox, asker_take_grants};
	int status = EXIT_TRAPBOX_ERROR;
	if (!service || service->begin(service, &run->sandbox, &run->view, &run->state) == 0) {
		limits_start(&run->sandbox);
		status = limits_finish(&run->sandbox, supervise(&run->sandbox, &run->command, &confinement));
	}
	if (service)
		service->end(service);
	return status;
}

static int choose_trap(struct sandbox *sandbox, const Trapbox__Policy *policy)
{
	enum trap named = policy->trap == TRAPBOX__POLICY__TRAP__PTRACE ? TRAP_PTRACE : TRAP_NOTIFY;
	struct trap_choice choice = trap_choose(policy->has_trap ? named : TRAP_ANY);
	sandbox->traps_by_ptrace = choice.trap == TRAP_PTRACE;
	if (choice.trap != TRAP_ANY)
		return 0;
	int err = report_error("cannot confine the command: %s; see 'trapbox doctor'", choice.reason);
	explain_unfit_host();
	return err;
}

static void explain_ending(const struct run *run)
{
	const unsigned killed = leftovers_of(&run->sandbox)->killed;
	if (killed && !run->policy->quiet)
		notice("killed %u %s that the command left running", killed,
		       killed == 1 ? "process" : "processes");
	limits_explain(&run->sandbox, run->policy->quiet);
}

static int open_strace(struct run *run)
{
	const char *path = run->policy->strace;
	if (!path)
		return 0;
	AUTO_CLOSE int fd = record_file_open(&run->view, "--strace", path);
	if (fd < 0)
		return fd;
	const int err = record_file_clear(fd);
	return err ? report_errno(err, "--strace %s", path) : strace_start(&run->sandbox, fd, path);
}

/* These options have to see each call that the fast path would answer inside the guest. */
static bool wants_fast_path(const Trapbox__Policy *policy)
{
	return !policy->no_fast_path && !policy->strace && !policy_has_seed(policy) &&
	       !policy_has_clock(policy);
}

static int run_in_sandbox(struct run *run)
{
	struct vfs *vfs = &run->sandbox.vfs;
	if (choose_trap(&run->sandbox, run->policy) || open_strace(run) || set_up_sandbox(run) ||
	    set_up_measuring(&run->sandbox, run->policy))
		return EXIT_TRAPBOX_ERROR;
	fast_path_setting(&run->sandbox)->is_wanted = wants_fast_path(run->policy);
	repeat_start(&run->sandbox, run->policy, run->began);
	if (!run->service)
		network_announce_ports(&run->sandbox);
	run->command.environment = run->view.environment.items;
	vfs_ref(run->command.cwd);
	int status = supervise_within_limits(run);
	if (strace_finish(&run->sandbox))
		status = EXIT_TRAPBOX_ERROR;
	if (stats_of(&run->sandbox))
		stats_print(stats_of(&run->sandbox));
	explain_ending(run);
	vfs_unref(run->command.cwd);
	return state_finish(&run->state, vfs, run->policy->quiet) ? EXIT_TRAPBOX_ERROR : status;
}

static int supervise_child(struct run *run, struct inner *inner)
{
	struct run_service *service = run->service;
	if (!service)
		return inner_supervise(inner);
	service->relay = inner_relay(inner);
	int err = service->begin(service, inner->sandbox, &run->view, &run->state);
	int status = err ? EXIT_TRAPBOX_ERROR : inner_supervise(inner);
	service->end(service);
	return status;
}

static int run_in_child_sandbox(struct run *run)
{
	struct sandbox *stand_in = &run->sandbox;
	CLEANUP(inner_close)
	struct inner inner = {run->named,
			      &run->view,
			      &run->state,
			      stand_in,
			      run->audit,
			      &run->command,
			      .is_long_lived = run->service};
	stand_in->vfs.hidden = &run->view.hidden;
	if (secrets_inherit(run->policy, &run->view.environment))
		return EXIT_TRAPBOX_ERROR;
	run->command.environment = run->view.environment.items;
	if (audit_attach(run->audit, stand_in, run->own_umask) || inner_request_child(&inner) ||
	    begin_state(run))
		return EXIT_TRAPBOX_ERROR;
	int status = supervise_child(run, &inner);
	explain_ending(run);
	int err = inner.store ? state_take_store_back(&run->state, inner.store)
					?: state_finish(&run->state, &stand_in->vfs, run->policy->quiet)
			      : 0;
	return err ? EXIT_TRAPBOX_ERROR : status;
}

static int run_with(const struct policy_sources *sources, char **arguments, struct event_tap *tap,
		    struct run_service *service)
{
	const Trapbox__Policy *given = sources->named;
	if (!service && given->rm && given->keep) {
		report_error("--rm cannot be used with --keep here: leave both out, or use trapbox start");
		return EXIT_TRAPBOX_ERROR;
	}
	if (images_pull_ahead(given))
		return EXIT_TRAPBOX_ERROR;
	/* The VFS applies the guest's umask, so the host must not apply ours on top. */
	struct run run = {.named = given,
			  .image = IMAGE_INIT,
			  .reactor = REACTOR_INIT,
			  .command = {.arguments = arguments, .umask = umask(0)},
			  .began = file_time_now(),
			  .service = service};
	run.own_umask = run.command.umask;
	int status = EXIT_TRAPBOX_ERROR;
	int err = state_open(&run.state, (struct state_names){given->keep, given->from, given->workspace, given->image}, !service && isatty(STDERR_FILENO))
			  ?: settle_policy(&run, sources) ?: view_plan(&run.view, run.policy);
	/* Even after that failure, so that the report tells of it. */
	if (run.view.policy)
		err = audit_open(&run.audit, &run.view, tap) ?: err;
	if (!err) {
		wire_up();
		sandbox_init(&run.sandbox, &run.reactor, run.state.run_fd, run.view.uid, run.view.gid);
		status = is_inside_sandbox() ? run_in_child_sandbox(&run) : run_in_sandbox(&run);
	}
	status = audit_close(run.audit, status);
	if (!err)
		sandbox_destroy(&run.sandbox);
	gateway_stop();
	reactor_destroy(&run.reactor);
	state_close(&run.state);
	view_free(&run.view);
	image_close(&run.image);
	strings_free(&run.arguments);
	policy_free(&run.policy);
	policy_free(&run.given);
	umask(run.own_umask);
	return status;
}

int run_command(const Trapbox__Policy *given, char **arguments, struct event_tap *tap)
{
	return run_with(&(struct policy_sources){.named = given}, arguments, tap, NULL);
}

int run_service(const struct policy_sources *sources, struct run_service *service)
{
	return run_with(sources, (char *[]){NULL}, &service->tap, service);
}

int command_run(int argc UNUSED, char **argv)
{
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "run [OPTION...] [--] COMMAND [ARG...]",
		.about = "Runs COMMAND in a sandbox. With no options it sees the host's programs,\n"
			 "the workspace copy-on-write, no secrets and no network.",
	};
	if (command_line_parse(&line, argv))
		return EXIT_TRAPBOX_ERROR;
	if (line.printed_help)
		return 0;
	if (!*line.operands && !line.policy->image && !line.policy->keep && !line.policy->from) {
		report_error("no command to run: trapbox %s", line.usage);
		return EXIT_TRAPBOX_ERROR;
	}
	const struct policy_sources sources = {.named = line.policy, .has_file = line.has_policy_file};
	return run_with(&sources, line.operands, NULL, NULL);
}
