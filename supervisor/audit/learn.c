#include "supervisor/audit/learn.h"

#include "base/message.h"
#include "supervisor/audit/denials.h"
#include "supervisor/audit/record_file.h"
#include "supervisor/audit/used_folders.h"
#include "supervisor/policy/command_line.h"
#include "supervisor/policy/file.h"
#include "supervisor/policy/http_options.h"
#include "supervisor/run.h"

#define MAX_USED_PATHS 500000
#define MAX_USED_HOSTS 1000

struct used_path {
	bool is_opened, is_changed;
	UT_hash_handle hh;
	char path[];
};

struct learner {
	struct event_tap tap;
	struct view plain; /* what the command sees under the options that were given */
	struct used_path *paths;
	struct strings hosts;
	struct strings requests,
		used_rules; /* as rules of --allow-http; those that were given, and let one pass */
	bool lost_count;
};

static bool is_shared_with_host(const struct view *view, const char *folder)
{
	return streq(folder, "/tmp") || streq(folder, view->home);
}

/* Whether the plain view leaves this path out, and the wide one brings it in. In an image it would cover the
 * image's own. */
static bool is_extra(const struct view *plain, const char *path)
{
	const struct view_entry *entry = view_entry_over(plain, path);
	return !plain->policy->image && !entry->host && entry->origin != FROM_OPTION &&
	       (streq(entry->guest, "/") || is_shared_with_host(plain, entry->guest));
}

static void note_path(struct learner *learner, const char *path, enum event_kind kind)
{
	if (!path || *path != '/' || !is_extra(&learner->plain, path))
		return;
	struct used_path *used;
	HASH_FIND_STR(learner->paths, path, used);
	if (!used && HASH_COUNT(learner->paths) == MAX_USED_PATHS) {
		learner->lost_count = true;
		return;
	}
	if (!used) {
		used = xalloc(sizeof(*used) + strlen(path) + 1);
		strcpy(used->path, path);
		HASH_ADD_STR(learner->paths, path, used);
	}
	used->is_opened |= kind != EVENT_LOOK;
	used->is_changed |= kind == EVENT_CHANGE;
}

/* A rule stays as it is if no narrower one can be written for the request, as when it speaks of the query. */
static void note_request(struct learner *learner, const struct event *event)
{
	const Trapbox__Policy *given = learner->plain.policy;
	if (event->sandbox || !event->why ||
	    !strings_contain(&(struct strings){given->allow_http, given->n_allow_http}, event->why))
		return;
	const bool is_plain = !strchr(event->why, '?') && !strchr(event->target, '*') &&
			      !check_http_rule(event->target) && learner->requests.count < MAX_USED_HOSTS;
	const char *rule = is_plain ? event->target : event->why;
	if (!strings_contain(&learner->requests, rule))
		strings_add(&learner->requests, rule);
	if (!strings_contain(&learner->used_rules, event->why))
		strings_add(&learner->used_rules, event->why);
}

static void hear(struct event_tap *tap, const struct event *event)
{
	struct learner *learner = CONTAINER_OF(tap, struct learner, tap);
	if (event->denied || event->error)
		return;
	if (event->kind == EVENT_HTTP) {
		note_request(learner, event);
	} else if (event->call) {
		note_path(learner, event->target, event->kind);
		/* The links on the way have to be there too. */
		note_path(learner, event->spelled, event->kind);
	} else if (event->kind == EVENT_CONNECT && event->host &&
		   !strings_contain(&learner->hosts, event->target)) {
		learner->lost_count |= learner->hosts.count == MAX_USED_HOSTS;
		if (!learner->lost_count)
			strings_add(&learner->hosts, event->target);
	}
}

static const ProtobufCFieldDescriptor *field_named(const char *name)
{
	return protobuf_c_message_descriptor_get_field_by_name(&trapbox__policy__descriptor, name);
}

static void put_mount(Trapbox__Policy *policy, const char *field, char *path)
{
	Trapbox__Mount mount = TRAPBOX__MOUNT__INIT;
	mount.host = mount.guest = path;
	policy_put(policy, field_named(field), (struct policy_value){.message = &mount.base});
}

static void put_text(Trapbox__Policy *policy, const char *field, const char *text)
{
	policy_put(policy, field_named(field), (struct policy_value){.text = text});
}

static void show_folder(Trapbox__Policy *wide, const struct view *plain, char *folder)
{
	struct stat st;
	if (is_extra(plain, folder) && lstat(folder, &st) == 0 && S_ISDIR(st.st_mode) &&
	    access(folder, X_OK) == 0)
		put_mount(wide, "cow", folder);
}

static int widen(Trapbox__Policy *wide, const struct view *plain)
{
	AUTO_STRINGS struct strings names = {0};
	AUTO_CLOSE int root = or_errno(open("/", O_DIRECTORY | O_CLOEXEC));
	int err = root < 0 ? root : list_folder(root, &names);
	if (err)
		return report_errno(err, "listing /");
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *folder = path_join("/", names.items[i]);
		show_folder(wide, plain, folder);
	}
	show_folder(wide, plain, plain->home);
	if (!plain->policy->image)
		put_text(wide, "workdir", plain->start);
	put_text(wide, "allow_net", "public");
	for (size_t i = 0; i < plain->policy->n_add_host; i++) {
		const char *pin = plain->policy->add_host[i];
		AUTO_FREE char *name = xstrndup(pin, strcspn(pin, ":"));
		put_text(wide, "allow_net", name);
	}
	/* What it changes in /tmp is no news. */
	wide->has_quiet = wide->quiet = true;
	return 0;
}

static bool leads_to_mount(const struct view *view, const char *folder)
{
	for (size_t i = 0; i < view->entry_count; i++)
		if (path_below(view->entries[i].guest, folder))
			return true;
	return false;
}

static void add_place_for(struct places *places, const struct view *plain, const struct used_path *used)
{
	struct stat st;
	AUTO_FREE char *parent = path_parent(used->path);
	/* What the host does not have, the command made: in a folder that the host may have. */
	bool is_new = stat(used->path, &st) != 0;
	const char *path = is_new ? parent : used->path;
	if (is_routine_probe(plain, used->path) || (is_new && (!used->is_changed || stat(parent, &st))))
		return;
	bool is_folder = S_ISDIR(st.st_mode);
	if (is_folder && (is_too_broad(plain, path) || (!used->is_opened && leads_to_mount(plain, path))))
		return;
	places_add(places, (struct place){place_to_mount(plain, path, is_folder), used->is_changed,
					  is_folder && !used->is_opened});
}

/* A rule that nothing used stays, since its host would otherwise be open to any request. */
static void add_requests(Trapbox__Policy *policy, struct learner *learner)
{
	for (size_t i = policy->n_allow_http; i--;)
		if (strings_contain(&learner->used_rules, policy->allow_http[i]))
			policy_remove(policy, field_named("allow_http"), i);
	strings_sort(&learner->requests);
	for (size_t i = 0; i < learner->requests.count; i++)
		put_text(policy, "allow_http", learner->requests.items[i]);
}

static void add_findings(Trapbox__Policy *policy, struct learner *learner)
{
	struct places places = {0};
	for (const struct used_path *used = learner->paths; used; used = used->hh.next)
		add_place_for(&places, &learner->plain, used);
	places_reduce(&places, &learner->plain);
	for (size_t i = 0; i < places.count; i++)
		put_mount(policy, places.items[i].is_changed ? "cow" : "ro", places.items[i].path);
	places_free(&places);

	/* The rules that were given only said what the command might reach. */
	while (policy->n_allow_net)
		free(policy->allow_net[--policy->n_allow_net]);
	add_requests(policy, learner);
	AUTO_STRINGS struct strings implied = {0};
	policy_list_http_hosts(policy, &implied);
	strings_sort(&learner->hosts);
	for (size_t i = 0; i < learner->hosts.count; i++)
		if (!strings_contain(&implied, learner->hosts.items[i]))
			put_text(policy, "allow_net", learner->hosts.items[i]);
}

static int write_policy(int fd, const char *path, const Trapbox__Policy *given, struct learner *learner)
{
	AUTO_POLICY Trapbox__Policy *policy = policy_copy(given);
	free(TAKE(policy->audit));
	free(TAKE(policy->report));
	free(TAKE(policy->strace));
	policy->has_level = true;
	add_findings(policy, learner);
	AUTO_BUFFER struct buffer text = {0};
	buffer_add_text(&text, "# Written by trapbox learn from one run. Review it before you rely on it.\n");
	if (policy->n_cow > given->n_cow)
		buffer_add_text(
			&text,
			"# Changes to cow folders stay in the sandbox; under rw they reach the host.\n");
	policy_write_yaml(policy, &text);
	int err = record_file_clear(fd) ?: write_all(fd, text.data, text.length);
	return err ? report_errno(err, "-o %s", path) : 0;
}

static int learn(struct learner *learner, const Trapbox__Policy *given, char **command, const char *output)
{
	AUTO_POLICY Trapbox__Policy *wide = policy_copy(given);
	AUTO_FREE char *current = getcwd(NULL, 0);
	AUTO_FREE char *path = *output == '/' || !current ? xstrdup(output) : path_join(current, output);
	AUTO_CLOSE int fd = record_file_open(&learner->plain, "-o", path);
	if (fd < 0 || widen(wide, &learner->plain))
		return EXIT_TRAPBOX_ERROR;
	int status = run_command(wide, command, &learner->tap);
	if (status == EXIT_TRAPBOX_ERROR)
		return status;
	if (learner->lost_count) {
		report_error("the command used more than %d files or %d hosts: give the main ones as options",
			     MAX_USED_PATHS, MAX_USED_HOSTS);
		return EXIT_TRAPBOX_ERROR;
	}
	if (write_policy(fd, output, given, learner))
		return EXIT_TRAPBOX_ERROR;
	if (status)
		notice("the command failed, so %s may lack what the rest of it needs", output);
	else if (!given->quiet)
		notice("wrote %s; use it with trapbox run --policy", output);
	return status;
}

static int check_usage(const struct command_line *line, const char *output)
{
	if (!output || !*line->operands)
		return report_error("no %s: trapbox %s", output ? "command to run" : "-o FILE", line->usage);
	if (line->policy->keep || line->policy->from)
		return report_error(
			"learn shows the command most of the host, so it takes no --keep or --from");
	return 0;
}

int command_learn(int argc UNUSED, char **argv)
{
	const char *output = NULL;
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "learn [OPTION...] -o FILE [--] COMMAND [ARG...]",
		.about = "Runs a COMMAND that you trust, with your files copy-on-write and the public "
			 "network,\n"
			 "and writes a policy that names the folders and hosts that it used.",
		.own =
			(struct verb_option[]){
				{"output", 'o', "FILE", "Write the policy here", .value = &output}, {0}},
	};
	if (command_line_parse(&line, argv) || (!line.printed_help && check_usage(&line, output)))
		return EXIT_TRAPBOX_ERROR;
	if (line.printed_help)
		return 0;
	AUTO_POLICY Trapbox__Policy *effective = policy_effective(line.policy);
	struct learner learner = {.tap = {hear, .wants_hints = !line.policy->quiet}};
	int status = view_plan(&learner.plain, effective)
			     ? EXIT_TRAPBOX_ERROR
			     : learn(&learner, line.policy, line.operands, output);
	view_free(&learner.plain);
	HASH_FREE_ALL(learner.paths, free);
	strings_free(&learner.hosts);
	strings_free(&learner.requests);
	strings_free(&learner.used_rules);
	return status;
}
