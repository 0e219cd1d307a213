#include "supervisor/launch/doctor.h"

#include <jansson.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "base/message.h"
#include "supervisor/launch/host_probes.h"
#include "supervisor/launch/trap_choice.h"
#include "supervisor/nesting/inner.h"
#include "supervisor/policy/command_line.h"

#define DOCTOR_FORMAT_VERSION 1
#define EXIT_UNFIT 1

static json_t *examine(const struct probe *probe)
{
	int result = probe->run();
	json_t *finding = json_pack("{s:b,s:s}", "available", result >= 0, "purpose", probe->purpose);
	if (result > 0)
		json_object_set_new(finding, "version", json_integer(result));
	if (result < 0) {
		json_object_set_new(finding, "error", json_string(strerror(-result)));
		json_object_set_new(finding, "advice", json_string(probe->advice(result)));
	}
	return finding;
}

static bool holds(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static json_t *kernel_release(void)
{
	struct utsname host;
	uname(&host);
	return json_string(host.release);
}

/* The probes would only show what a guest is denied. What counts is what the supervisor has. */
static json_t *diagnose_inside_sandbox(void)
{
	struct surroundings around = {0};
	const char *obstacle = inner_look_around(&around);
	json_t *trap = json_pack(
		"{s:s?,s:s}", "name",
		!around.depth ? NULL : trap_name(around.traps_by_ptrace ? TRAP_PTRACE : TRAP_NOTIFY),
		"reason",
		around.depth ? "the supervisor around this sandbox serves those inside it too" : obstacle);
	json_t *nesting =
		json_pack("{s:i,s:i,s:s,s:s?}", "depth", around.depth, "max_depth", MAX_SANDBOX_DEPTH, "io",
			  around.is_proxied ? "proxied" : "direct", "obstacle", obstacle);
	return json_pack("{s:i,s:b,s:o?,s:o,s:{},s:{},s:{},s:o,s:o}", "version", DOCTOR_FORMAT_VERSION, "ok",
			 !obstacle, "kernel", kernel_release(), "trap", trap, "required", "features",
			 "folders", "pty", examine(&pty_probe), "nesting", nesting);
}

static json_t *diagnose(void)
{
	if (is_inside_sandbox())
		return diagnose_inside_sandbox();
	bool ok = true;
	json_t *required = json_object(), *features = json_object();
	for (const struct probe *probe = required_probes; probe->name; probe++) {
		json_t *finding = examine(probe);
		ok &= holds(finding, "available");
		json_object_set_new(required, probe->name, finding);
	}
	for (enum feature feature = 0; feature < FEATURE_COUNT; feature++) {
		json_t *finding = examine(&feature_probes[feature]);
		bool used = holds(finding, "available") && feature_allowed(feature);
		json_object_set_new(finding, "used", json_boolean(used));
		json_object_set_new(features, feature_name(feature), finding);
	}
	json_t *folders = json_object();
	for (const struct probe *probe = folder_probes; probe->name; probe++)
		json_object_set_new(folders, probe->name, examine(probe));
	struct trap_choice choice = trap_choose(TRAP_ANY);
	ok &= choice.trap != TRAP_ANY;
	json_t *trap =
		json_pack("{s:s?,s:s}", "name", choice.trap == TRAP_ANY ? NULL : trap_name(choice.trap),
			  "reason", choice.reason);
	return json_pack("{s:i,s:b,s:o?,s:o,s:o,s:o,s:o,s:o}", "version", DOCTOR_FORMAT_VERSION, "ok", ok,
			 "kernel", kernel_release(), "trap", trap, "required", required, "features", features,
			 "folders", folders, "pty", examine(&pty_probe));
}

static const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static void print_finding(const char *name, const json_t *finding)
{
	bool available = holds(finding, "available");
	bool turned_off = available && json_is_false(json_object_get(finding, "used"));
	const char *state = turned_off ? "off" : "yes";
	printf("  %-14s %-4s %s", name, available ? state : "NO", text_of(finding, "purpose"));
	json_int_t version = json_integer_value(json_object_get(finding, "version"));
	if (version)
		printf(" (version %lld)", version);
	if (turned_off)
		printf(": TRAPBOX_DISABLE names it");
	if (!available)
		printf(": %s\n%22s%s", text_of(finding, "error"), "", text_of(finding, "advice"));
	printf("\n");
}

static void print_group(const char *heading, json_t *findings)
{
	const char *name;
	json_t *finding;
	printf("\n%s:\n", heading);
	json_object_foreach(findings, name, finding)
		print_finding(name, finding);
}

static void print_nesting(const json_t *nesting)
{
	const json_int_t depth = json_integer_value(json_object_get(nesting, "depth"));
	printf("\nThis is inside a trapbox sandbox");
	if (depth)
		printf(", at level %lld of at most %d, with %s I/O", depth, MAX_SANDBOX_DEPTH,
		       text_of(nesting, "io"));
	printf(".\n\nOptional:\n");
}

static void print_diagnosis(const json_t *diagnosis)
{
	printf("Linux %s\n", text_of(diagnosis, "kernel"));
	const json_t *nesting = json_object_get(diagnosis, "nesting");
	if (nesting) {
		print_nesting(nesting);
	} else {
		print_group("Required", json_object_get(diagnosis, "required"));
		print_group("Folders", json_object_get(diagnosis, "folders"));
		print_group("Optional", json_object_get(diagnosis, "features"));
	}
	print_finding(pty_probe.name, json_object_get(diagnosis, "pty"));
	const json_t *trap = json_object_get(diagnosis, "trap");
	if (*text_of(trap, "name"))
		printf("\nCalls trap by %s: %s.", text_of(trap, "name"), text_of(trap, "reason"));
	else
		printf("\nCalls cannot be trapped: %s.", text_of(trap, "reason"));
	if (!nesting)
		printf("\nThis host %s run a sandbox.\n", holds(diagnosis, "ok") ? "can" : "cannot");
	else if (holds(diagnosis, "ok"))
		printf("\nThis sandbox can run another, with no more than it has itself.\n");
	else
		printf("\nThis sandbox cannot run another: %s.\n", text_of(nesting, "obstacle"));
}

int command_doctor(UNUSED int argc, char **argv)
{
	const char *as_json = NULL;
	const struct verb_option options[] = {{"json", .help = "Print one JSON object", .value = &as_json},
					      {0}};
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "doctor [--json]",
		.about =
			"Shows what this host offers, what trapbox will use, and what to do about the rest.\n"
			"Exits 1 if the host cannot run a sandbox.",
		.own = options,
	};
	int err = command_line_parse_own(&line, argv, 0, 0);
	if (err)
		return verb_exit_status(err);
	json_auto_t *diagnosis = diagnose();
	if (!diagnosis)
		out_of_memory();
	if (as_json) {
		json_dumpf(diagnosis, stdout, JSON_INDENT(2));
		printf("\n");
	} else {
		print_diagnosis(diagnosis);
	}
	if (fflush(stdout)) {
		report_errno(errno, "cannot write to stdout");
		return EXIT_TRAPBOX_ERROR;
	}
	return holds(diagnosis, "ok") ? 0 : EXIT_UNFIT;
}

void explain_unfit_host(void)
{
	for (const struct probe *probe = required_probes; probe->name; probe++) {
		int err = probe->run();
		/* A host that is short of processes or memory just now lacks no feature. */
		if (err >= 0 || err == -EAGAIN || err == -ENOMEM)
			continue;
		report_errno(err, "this host does not allow %s", probe->purpose);
		notice("%s; see also 'trapbox doctor'", probe->advice(err));
		return;
	}
}
