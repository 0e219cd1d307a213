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

struct audit {
	struct observer observer;
	const struct view *view;
	struct sandbox *sandbox;
	struct event_tap *tap;
	struct audit_log *audit;
	struct questions *questions;
	struct kill_rules kill_rules;
	struct program_list allowed_programs;
	struct denials denials;
	bool wants_hints, has_tripped;
	int report_fd;
	uint64_t started_ms;
	struct run_outcome outcome;
};

static struct audit *audit_of(struct observer *observer)
{
	return CONTAINER_OF(observer, struct audit, observer);
}

static bool record(struct audit *audit, const struct event *event)
{
	/* No flag of this sandbox's would lift what a child's own policy denies. */
	if (event->denied && !event->sandbox && (audit->wants_hints || audit->report_fd >= 0))
		denials_add(&audit->denials, event);
	if (audit->tap)
		audit->tap->hear(audit->tap, event);
	return !audit->audit || audit_log_event(audit->audit, event);
}

static bool screen(struct observer *observer, const struct event *event)
{
	struct audit *audit = audit_of(observer);
	if (audit->has_tripped)
		return false;
	const char *wire = kill_rules_find(&audit->kill_rules, event);
	if (!wire)
		return true;
	audit->has_tripped = true;
	sandbox_end_for(audit->sandbox, "kill-on", EXIT_LIMIT);
	AUTO_FREE char *why = flag_text("--kill-on", wire);
	struct event tripping = *event;
	tripping.denied = true;
	tripping.why = why;
	tripping.flag = NULL;
	record(audit, &tripping);
	notice("ended by %s: %s %s", why, event_name(event->kind), event->target);
	return false;
}

static bool tell(struct observer *observer, const struct event *event)
{
	/* Files and programs have been screened on the way to their outcome. */
	bool is_network = event->kind == EVENT_CONNECT || event->kind == EVENT_DNS;
	return (!is_network || screen(observer, event)) && record(audit_of(observer), event);
}

static enum answer ask(struct observer *observer, const struct event *event)
{
	return screen(observer, event) ? questions_ask(audit_of(observer)->questions, event) : ANSWER_NO;
}

static bool watches_name(struct observer *observer, const char *name)
{
	return kill_rules_watch_name(&audit_of(observer)->kill_rules, name);
}

static bool allows_exec(struct observer *observer, const struct event *event)
{
	return program_list_find(&audit_of(observer)->allowed_programs, event);
}

static void hash_first_program(struct observer *observer, int fd)
{
	report_hash_program(&audit_of(observer)->outcome, fd);
}

static int open_report(struct audit *audit, struct view *view)
{
	const char *path = view->policy->report;
	AUTO_CLOSE int fd = record_file_open(view, "--report", path);
	if (fd < 0)
		return fd;
	/* Now, so that the last run's report cannot pass for this one's if trapbox is killed. */
	int err = record_file_clear(fd);
	if (err)
		return report_errno(err, "--report %s", path);
	audit->report_fd = take_fd(&fd);
	return 0;
}

static int open_audit(struct audit *audit, struct view *view)
{
	const char *path = view->policy->audit;
	AUTO_CLOSE int fd = record_file_open(view, "--audit", path);
	return fd < 0 ? fd : audit_log_open(&audit->audit, fd, path);
}

int audit_open(struct audit **opened, struct view *view, struct event_tap *tap)
{
	const Trapbox__Policy *policy = view->policy;
	struct audit *audit = *opened = NEW(struct audit);
	*audit = (struct audit){.view = view, .tap = tap, .report_fd = -1, .started_ms = monotonic_ms()};
	audit->wants_hints = !policy->quiet || (tap && tap->wants_hints);
	int err = policy->report ? open_report(audit, view) : 0;
	return err ?: policy->audit ? open_audit(audit, view) : 0;
}

int audit_attach(struct audit *audit, struct sandbox *sandbox, mode_t caller_umask)
{
	const Trapbox__Policy *policy = audit->view->policy;
	const bool taps_all = audit->tap && !audit->tap->only_denials;
	audit->sandbox = sandbox;
	audit->observer = (struct observer){
		.wants_allowed = policy->audit || policy->n_kill_on || taps_all,
		.wants_looks = taps_all,
		.tell = tell,
		.screen = policy->n_kill_on ? screen : NULL,
		.watches_name = watches_name,
		.allows_exec = policy->n_allow_exec ? allows_exec : NULL,
		.ask = policy->ask ? ask : NULL,
		.on_first_program = policy->report ? hash_first_program : NULL,
	};
	if (audit->wants_hints || audit->observer.wants_allowed || policy->report || policy->ask ||
	    policy->n_allow_exec || audit->tap)
		sandbox->observer = &audit->observer;
	if (policy->report)
		output_meter_of(sandbox)->counts_all = limits_of(sandbox)->measures_peak = true;
	if (audit->audit)
		audit_log_attach(audit->audit, sandbox);
	/* A child's are enforced by the supervisor around it, and its stand-in has no view. */
	const bool enforces = sandbox->vfs.root;
	for (size_t i = 0; enforces && i < policy->n_allow_exec; i++)
		program_list_add(&audit->allowed_programs, policy->allow_exec[i], audit->view, &sandbox->vfs);
	int err = enforces ? kill_rules_set(&audit->kill_rules, audit->view, &sandbox->vfs) : 0;
	if (!err && policy->ask)
		err = questions_open(&audit->questions, sandbox, policy->ask, caller_umask);
	audit->started_ms = monotonic_ms();
	return err;
}

void audit_take_from_child(struct audit *audit, const char *program_sha256, char **mechanisms,
			   size_t mechanism_count)
{
	struct run_outcome *outcome = &audit->outcome;
	memcpy(outcome->program_sha256, program_sha256, MIN(strlen(program_sha256), SHA256_TEXT_SIZE - 1));
	for (size_t i = 0; i < mechanism_count; i++)
		strings_add(&outcome->mechanisms, mechanisms[i]);
}

const char *audit_reason(const struct sandbox *sandbox, int exit_status)
{
	if (!sandbox || !sandbox->ended)
		return "error";
	if (sandbox->end_reason)
		return sandbox->end_reason;
	if (!sandbox->command_has_ended || exit_status != sandbox->exit_status)
		return "error";
	return sandbox->end_signal ? "signaled" : "exited";
}

static int finish_audit(struct audit *audit)
{
	const struct run_outcome *outcome = &audit->outcome;
	if (!audit->audit)
		return 0;
	pid_t command = audit->sandbox ? audit->sandbox->command_pid : 0;
	audit_log_exit(audit->audit, command, outcome->reason, outcome->exit_status);
	return audit_log_close(TAKE(audit->audit));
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

static void audit_free(struct audit *audit)
{
	close_fd(&audit->report_fd);
	kill_rules_free(&audit->kill_rules);
	program_list_free(&audit->allowed_programs);
	denials_free(&audit->denials);
	strings_free(&audit->outcome.mechanisms);
	free(audit);
}

int audit_close(struct audit *audit, int exit_status)
{
	if (!audit)
		return exit_status;
	struct run_outcome *outcome = &audit->outcome;
	outcome->sandbox = audit->sandbox;
	outcome->denials = &audit->denials;
	outcome->exit_status = exit_status;
	outcome->reason = audit_reason(audit->sandbox, exit_status);
	outcome->wall_ms = monotonic_ms() - audit->started_ms;
	if (audit->sandbox)
		audit->sandbox->observer = NULL;
	questions_close(audit->questions);
	if (finish_audit(audit)) {
		outcome->exit_status = EXIT_TRAPBOX_ERROR;
		outcome->reason = "error";
	}

	bool prints_hints = audit->wants_hints && calls_for_hints(outcome);
	if (prints_hints || audit->report_fd >= 0)
		denials_explain(&audit->denials, audit->view);
	if (prints_hints)
		denials_print_hints(&audit->denials);
	int err = audit->report_fd >= 0 ? report_write(audit->report_fd, outcome) : 0;
	if (err)
		report_errno(err, "--report %s", audit->view->policy->report);
	exit_status = err ? EXIT_TRAPBOX_ERROR : outcome->exit_status;
	audit_free(audit);
	return exit_status;
}
