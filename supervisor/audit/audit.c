#include "supervisor/audit/audit.h"

#include <signal.h>

#include "base/clock.h"
#include "base/message.h"
#include "emulation/files/output_meter.h"
#include "emulation/limits/limits.h"
#include "supervisor/audit/kill_rules.h"
#include "supervisor/audit/log.h"
#include "supervisor/audit/questions.h"
#include "supervisor/audit/record_file.h"
#include "supervisor/audit/report.h"

struct oversight {
	struct observer observer;
	const struct view *view;
	struct sandbox *sandbox;
	struct event_tap *tap;
	struct audit *audit;
	struct questions *questions;
	struct tripwires tripwires;
	struct program_list allowed_programs;
	struct denials denials;
	bool wants_hints, has_tripped;
	int report_fd;
	uint64_t started_ms;
	struct run_outcome outcome;
};

static struct oversight *oversight_of(struct observer *observer)
{
	return CONTAINER_OF(observer, struct oversight, observer);
}

static bool record(struct oversight *oversight, const struct event *event)
{
	/* No flag of this sandbox's would lift what a child's own policy denies. */
	if (event->denied && !event->sandbox && (oversight->wants_hints || oversight->report_fd >= 0))
		denials_add(&oversight->denials, event);
	if (oversight->tap)
		oversight->tap->hear(oversight->tap, event);
	return !oversight->audit || audit_event(oversight->audit, event);
}

static bool screen(struct observer *observer, const struct event *event)
{
	struct oversight *oversight = oversight_of(observer);
	if (oversight->has_tripped)
		return false;
	const char *wire = tripwires_find(&oversight->tripwires, event);
	if (!wire)
		return true;
	oversight->has_tripped = true;
	sandbox_end_for(oversight->sandbox, "kill-on", EXIT_LIMIT);
	AUTO_FREE char *why = flag_text("--kill-on", wire);
	struct event tripping = *event;
	tripping.denied = true;
	tripping.why = why;
	tripping.flag = NULL;
	record(oversight, &tripping);
	notice("ended by %s: %s %s", why, event_name(event->kind), event->target);
	return false;
}

static bool tell(struct observer *observer, const struct event *event)
{
	/* Files and programs have been screened on the way to their outcome. */
	bool is_network = event->kind == EVENT_CONNECT || event->kind == EVENT_DNS;
	return (!is_network || screen(observer, event)) && record(oversight_of(observer), event);
}

static enum answer ask(struct observer *observer, const struct event *event)
{
	return screen(observer, event) ? questions_ask(oversight_of(observer)->questions, event) : ANSWER_NO;
}

static bool watches_name(struct observer *observer, const char *name)
{
	return tripwires_watch_name(&oversight_of(observer)->tripwires, name);
}

static bool allows_exec(struct observer *observer, const struct event *event)
{
	return program_list_find(&oversight_of(observer)->allowed_programs, event);
}

static void hash_first_program(struct observer *observer, int fd)
{
	report_hash_program(&oversight_of(observer)->outcome, fd);
}

static int open_report(struct oversight *oversight, struct view *view)
{
	const char *path = view->policy->report;
	AUTO_CLOSE int fd = record_file_open(view, "--report", path);
	if (fd < 0)
		return fd;
	/* Now, so that the last run's report cannot pass for this one's if trapbox is killed. */
	int err = record_file_clear(fd);
	if (err)
		return report_errno(err, "--report %s", path);
	oversight->report_fd = take_fd(&fd);
	return 0;
}

static int open_audit(struct oversight *oversight, struct view *view)
{
	const char *path = view->policy->audit;
	AUTO_CLOSE int fd = record_file_open(view, "--audit", path);
	return fd < 0 ? fd : audit_open(&oversight->audit, fd, path);
}

int oversight_open(struct oversight **opened, struct view *view, struct event_tap *tap)
{
	const Trapbox__Policy *policy = view->policy;
	struct oversight *oversight = *opened = NEW(struct oversight);
	*oversight =
		(struct oversight){.view = view, .tap = tap, .report_fd = -1, .started_ms = monotonic_ms()};
	oversight->wants_hints = !policy->quiet || (tap && tap->wants_hints);
	int err = policy->report ? open_report(oversight, view) : 0;
	return err ?: policy->audit ? open_audit(oversight, view) : 0;
}

int oversight_attach(struct oversight *oversight, struct sandbox *sandbox, mode_t caller_umask)
{
	const Trapbox__Policy *policy = oversight->view->policy;
	const bool taps_all = oversight->tap && !oversight->tap->only_denials;
	oversight->sandbox = sandbox;
	oversight->observer = (struct observer){
		.wants_allowed = policy->audit || policy->n_kill_on || taps_all,
		.wants_looks = taps_all,
		.tell = tell,
		.screen = policy->n_kill_on ? screen : NULL,
		.watches_name = watches_name,
		.allows_exec = policy->n_allow_exec ? allows_exec : NULL,
		.ask = policy->ask ? ask : NULL,
		.on_first_program = policy->report ? hash_first_program : NULL,
	};
	if (oversight->wants_hints || oversight->observer.wants_allowed || policy->report || policy->ask ||
	    policy->n_allow_exec || oversight->tap)
		sandbox->observer = &oversight->observer;
	if (policy->report)
		output_meter_of(sandbox)->counts_all = limits_of(sandbox)->measures_peak = true;
	if (oversight->audit)
		audit_attach(oversight->audit, sandbox);
	/* A child's are enforced by the supervisor around it, and its stand-in has no view. */
	const bool enforces = sandbox->vfs.root;
	for (size_t i = 0; enforces && i < policy->n_allow_exec; i++)
		program_list_add(&oversight->allowed_programs, policy->allow_exec[i], oversight->view,
				 &sandbox->vfs);
	int err = enforces ? tripwires_set(&oversight->tripwires, oversight->view, &sandbox->vfs) : 0;
	if (!err && policy->ask)
		err = questions_open(&oversight->questions, sandbox, policy->ask, caller_umask);
	oversight->started_ms = monotonic_ms();
	return err;
}

void oversight_take_from_child(struct oversight *oversight, const char *program_sha256, char **mechanisms,
			       size_t mechanism_count)
{
	struct run_outcome *outcome = &oversight->outcome;
	memcpy(outcome->program_sha256, program_sha256, MIN(strlen(program_sha256), SHA256_TEXT_SIZE - 1));
	for (size_t i = 0; i < mechanism_count; i++)
		strings_add(&outcome->mechanisms, mechanisms[i]);
}

const char *oversight_reason(const struct sandbox *sandbox, int exit_status)
{
	if (!sandbox || !sandbox->ended)
		return "error";
	if (sandbox->end_reason)
		return sandbox->end_reason;
	if (!sandbox->command_has_ended || exit_status != sandbox->exit_status)
		return "error";
	return sandbox->end_signal ? "signaled" : "exited";
}

static int finish_audit(struct oversight *oversight)
{
	const struct run_outcome *outcome = &oversight->outcome;
	if (!oversight->audit)
		return 0;
	pid_t command = oversight->sandbox ? oversight->sandbox->command_pid : 0;
	audit_exit(oversight->audit, command, outcome->reason, outcome->exit_status);
	return audit_close(TAKE(oversight->audit));
}

bool status_calls_for_hints(int status)
{
	bool was_cut_short = status == 128 + SIGINT || status == 128 + SIGPIPE || status == 128 + SIGTERM;
	return status && !was_cut_short && status != EXIT_TRAPBOX_ERROR;
}

static bool calls_for_hints(const struct run_outcome *outcome)
{
	return status_calls_for_hints(outcome->exit_status) && !streq(outcome->reason, "kill-on");
}

static void oversight_free(struct oversight *oversight)
{
	close_fd(&oversight->report_fd);
	tripwires_free(&oversight->tripwires);
	program_list_free(&oversight->allowed_programs);
	denials_free(&oversight->denials);
	strings_free(&oversight->outcome.mechanisms);
	free(oversight);
}

int oversight_close(struct oversight *oversight, int exit_status)
{
	if (!oversight)
		return exit_status;
	struct run_outcome *outcome = &oversight->outcome;
	outcome->sandbox = oversight->sandbox;
	outcome->denials = &oversight->denials;
	outcome->exit_status = exit_status;
	outcome->reason = oversight_reason(oversight->sandbox, exit_status);
	outcome->wall_ms = monotonic_ms() - oversight->started_ms;
	if (oversight->sandbox)
		oversight->sandbox->observer = NULL;
	questions_close(oversight->questions);
	if (finish_audit(oversight)) {
		outcome->exit_status = EXIT_TRAPBOX_ERROR;
		outcome->reason = "error";
	}

	bool prints_hints = oversight->wants_hints && calls_for_hints(outcome);
	if (prints_hints || oversight->report_fd >= 0)
		denials_explain(&oversight->denials, oversight->view);
	if (prints_hints)
		denials_print_hints(&oversight->denials);
	int err = oversight->report_fd >= 0 ? report_write(oversight->report_fd, outcome) : 0;
	if (err)
		report_errno(err, "--report %s", oversight->view->policy->report);
	exit_status = err ? EXIT_TRAPBOX_ERROR : outcome->exit_status;
	oversight_free(oversight);
	return exit_status;
}
