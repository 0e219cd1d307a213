/*
 * The sandbox's observer: --audit, --report, --allow-exec, --kill-on, --ask and the hints after a failure.
 * The view and the sandbox must outlive it.
 */
#pragma once

#include "emulation/core/events.h"
#include "supervisor/view/view.h"

struct audit;

/* Hears every event of a run, looks included. */
struct event_tap {
	void (*hear)(struct event_tap *tap, const struct event *event);
	bool only_denials; /* and so the guest loses no speed */
	bool wants_hints;  /* even though the policy is quiet */
};

/*
 * Between view_plan() and view_mount(). `tap` may be NULL. Reports what fails; call audit_close() even
 * then.
 */
int audit_open(struct audit **opened, struct view *view, struct event_tap *tap);
/* Once the mounts are there, and before the supervisor confines itself. Reports what fails. */
int audit_attach(struct audit *audit, struct sandbox *sandbox, mode_t caller_umask);
/* For the stand-in of a child: what only the supervisor around it knows. */
void audit_take_from_child(struct audit *audit, const char *program_sha256, char **mechanisms,
			   size_t mechanism_count);
/* As the report has it. */
const char *audit_reason(const struct sandbox *sandbox, int exit_status);
/* When no guest is left: hints, the last audit line and the report. Returns trapbox's exit status. */
int audit_close(struct audit *audit, int exit_status);
/* Whether a command that ended so may have failed for a denial. */
bool status_calls_for_hints(int exit_status);
