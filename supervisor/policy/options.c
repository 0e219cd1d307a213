#include "supervisor/policy/options.h"

#include "base/message.h"
#include "base/spelling.h"
#include "emulation/measure/extra_traps.h"
#include "supervisor/audit/kill_rules.h"
#include "supervisor/policy/http_options.h"
#include "supervisor/policy/network_options.h"
#include "supervisor/repeat/clock_option.h"
#include "supervisor/state/snapshots.h"
#include "vfs/hiding/glob.h"

#define MAX_METADATA_BYTES 1024

static const char *check_glob(const char *text)
{
	struct glob glob;
	int err = glob_parse(text, &glob);
	bool climbs = strings_contain(&glob.parts, "..");
	glob_free(&glob);
	if (climbs)
		return "a pattern with .. would match nothing";
	if (err)
		return err == -E2BIG ? "the pattern is too deep" : "the pattern is empty or a comment";
	return *text == '!' ? "write --unhide or --hide in place of \"!\"" : NULL;
}

const char *check_metadata(const char *text)
{
	if (*text == '=' || !strchr(text, '='))
		return "expected NAME=VALUE";
	if (strlen(text) > MAX_METADATA_BYTES)
		return "it may have at most 1,024 bytes";
	for (size_t length; *text; text += length)
		if (!(length = utf8_decode(text, &(uint32_t){0})))
			return "it is not UTF-8";
	return NULL;
}

const struct policy_option policy_options[] = {
	{"level", OPTION_CHOICE, "LEVEL", .help = "Start from a preset: strict, standard, light or minimal"},
	{"ro", OPTION_MOUNT, "HOST[:GUEST]", .help = "Mount a folder or file read-only", .heading = "Files"},
	{"rw", OPTION_MOUNT, "HOST[:GUEST]", .help = "Mount it write-through: changes reach the host"},
	{"cow", OPTION_MOUNT, "HOST[:GUEST]", .help = "Mount it copy-on-write: changes stay in the sandbox"},
	{"tmp", OPTION_GUEST_PATH, "GUEST", .help = "Mount an empty private folder"},
	{"workspace", OPTION_HOST_PATH, "DIR",
	 .help = "Use DIR as the workspace, not the repository around here"},
	{"no-workspace", OPTION_SWITCH, NULL, .help = "Mount no workspace, and start in an empty /work"},
	{"hide", OPTION_PATTERN, "GLOB", .help = "Make matching paths not exist (gitignore syntax)",
	 .check = check_glob},
	{"unhide", OPTION_PATTERN, "GLOB", .help = "Show paths that are hidden as secrets by default",
	 .check = check_glob},
	{"rootfs", OPTION_HOST_PATH, "DIR", .help = "Use DIR, copy-on-write, in place of the system folders"},
	{"image", OPTION_IMAGE, "REF", .help = "Use a container image: NAME[:TAG], oci:DIR, or an archive"},
	{"pull", OPTION_CHOICE, "WHEN", .help = "Get the image when it is missing, always or never"},
	{"keep", OPTION_TEXT, "NAME", .help = "Keep changes, $HOME and policy as NAME, or go on from them"},
	{"from", OPTION_TEXT, "NAME:TAG", .help = "Start from a snapshot of NAME's files, with its policy",
	 .check = snapshot_source_check},

	{"workdir", OPTION_GUEST_PATH, "DIR", .help = "Start in this folder", .letter = 'w',
	 .heading = "The command"},
	{"env", OPTION_VARIABLE, "NAME[=VALUE]", .help = "Set a variable, or pass yours in", .letter = 'e'},
	{"user", OPTION_USER, "UID[:GID]",
	 .help = "Run as this user, or an image's by name; 0 is a virtual root", .letter = 'u'},
	{"entrypoint", OPTION_TEXT, "PROGRAM", .help = "Run this in place of the image's entrypoint",
	 .may_be_empty = true},
	{"nesting", OPTION_CHOICE, "on|off",
	 .help = "Whether it may start sandboxes of its own; off at strict"},

	{"allow-net", OPTION_TEXT, "RULE", .help = "Allow HOST, *.DOMAIN, IP, CIDR or public, with [:PORT]",
	 .check = check_net_rule, .ignores_case = true, .heading = "Network"},
	{"deny-net", OPTION_TEXT, "RULE", .help = "Deny these, whatever is allowed", .check = check_net_rule,
	 .ignores_case = true},
	{"add-host", OPTION_TEXT, "NAME:IP", .help = "Pin a name to an address, as the host sees it",
	 .check = check_pinned_name, .ignores_case = true},
	{"dns", OPTION_TEXT, "IP[:PORT]", .help = "Resolve allowed names with this server",
	 .check = check_name_server},
	{"publish", OPTION_TEXT, "[IP:]PORT:PORT",
	 .help = "Forward a TCP port of the host to the guest; 0 picks one", .check = check_published_port},
	{"allow-socket", OPTION_MOUNT, "HOST[:GUEST]",
	 .help = "Let it connect to this Unix socket of the host"},
	{"net-rate", OPTION_COUNT, "N", .help = "Allow this many new connections a second", .least = 1},

	{"secret", OPTION_TEXT, "NAME@HOST[:PORT]",
	 .help = "Give it a stand-in for $NAME that works only toward HOST", .check = check_secret,
	 .heading = "Secrets and HTTP"},
	{"allow-http", OPTION_TEXT, "RULE", .help = "Let only such requests reach a host: 'METHOD HOST/GLOB'",
	 .check = check_http_rule},
	{"deny-http", OPTION_TEXT, "RULE", .help = "Refuse such requests, whatever is allowed",
	 .check = check_http_denial},

	{"timeout", OPTION_TIME, "TIME", .help = "End the sandbox after this long, as 30, 1.5s or 10m",
	 .least = 1, .heading = "Limits"},
	{"cpu-time", OPTION_TIME, "TIME", .help = "End it when all its processes have used this much CPU",
	 .least = 1},
	{"memory", OPTION_SIZE, "SIZE", .help = "End it when they use more memory, as 512M or 2G",
	 .least = 1 << 20},
	{"disk", OPTION_SIZE, "SIZE", .help = "End it when it has stored more", .least = 1 << 20},
	{"max-output", OPTION_SIZE, "SIZE", .help = "End it when it writes more to stdout and stderr",
	 .least = 1},
	{"cpus", OPTION_COUNT, "N", .help = "Give it this many CPUs", .least = 1},
	{"pids", OPTION_COUNT, "N", .help = "Allow this many processes and threads at once", .least = 1},
	{"files", OPTION_COUNT, "N", .help = "Allow each process this many open files", .least = 8},
	{"stack", OPTION_SIZE, "SIZE", .help = "Give each process a stack of this size", .least = 128 << 10},

	{"idle-timeout", OPTION_TIME, "TIME", .help = "End it when no client has used it for this long",
	 .least = 1, .heading = "Long-lived sandboxes"},
	{"metadata", OPTION_TEXT, "NAME=VALUE", .help = "Label it, for ls --metadata to find it by",
	 .check = check_metadata},
	{"rm", OPTION_SWITCH, NULL, .help = "Remove it, with all its changes, when it ends"},

	{"allow-exec", OPTION_PATTERN, "PROGRAM",
	 .help = "If given, only these programs (names or globs) may run", .check = program_check,
	 .heading = "Audit"},
	{"kill-on", OPTION_PATTERN, "WHAT", .help = "End the sandbox at GLOB, net:RULE or exec:PROGRAM",
	 .check = kill_rule_check},
	{"ask", OPTION_TEXT, "COMMAND", .help = "Put denied connections and programs to COMMAND on the host"},
	{"audit", OPTION_HOST_PATH, "FILE", .help = "Append events to FILE as JSON lines"},
	{"report", OPTION_HOST_PATH, "FILE", .help = "Write one JSON object about the run at its end"},
	{"quiet", OPTION_SWITCH, NULL, .help = "Print no hints on stderr", .letter = 'q'},

	{"strace", OPTION_HOST_PATH, "FILE", .help = "Write each system call to FILE; this slows the command",
	 .heading = "Tracing and repeating"},
	{"seed", OPTION_COUNT, "N", .help = "Give the same random bytes on each run"},
	{"clock", OPTION_TEXT, "TIME", .help = "Start the clock at TIME, such as 2030-01-01T00:00:00Z",
	 .check = clock_option_check},

	{"io", OPTION_CHOICE, "MODE", .help = "direct, or proxied: the guest holds no file of the host",
	 .heading = "Mechanisms"},
	{"trap", OPTION_CHOICE, "HOW",
	 .help = "notify, or the slower ptrace; by default notify if it works here"},
	{"no-fast-path", OPTION_SWITCH, NULL, .help = "Answer no call inside the guest: let every one trap"},
	{"stats", OPTION_SWITCH, NULL, .help = "Count the calls and time the traps; this slows the command"},
	{"trap-also", OPTION_TEXT, "SYSCALL", .help = "Trap a call that would pass, to measure a bare trap",
	 .check = extra_trap_check},
	{0},
};

static bool is_same_name(const char *a, const char *b)
{
	for (; *a && *b; a++, b++)
		if (*a != *b && !(strchr("-_", *a) && strchr("-_", *b)))
			return false;
	return *a == *b;
}

const struct policy_option *option_named(const char *name)
{
	FOR_EACH_OPTION(option)
		if (is_same_name(option->name, name))
			return option;
	return NULL;
}

const char *option_suggest(const char *name)
{
	struct suggestion best = {.typed = name};
	FOR_EACH_OPTION(option)
		suggestion_consider(&best, option->name);
	return best.word;
}

const ProtobufCFieldDescriptor *option_field(const struct policy_option *option)
{
	const ProtobufCMessageDescriptor *message = &trapbox__policy__descriptor;
	for (size_t i = 0; i < message->n_fields; i++)
		if (is_same_name(message->fields[i].name, option->name))
			return &message->fields[i];
	abort();
}
