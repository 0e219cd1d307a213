#include "supervisor/nesting/request.h"

#include "base/message.h"
#include "supervisor/policy/options.h"

#define KIND(kind) (1U << VIEW_##kind)
#define HOST_KINDS (KIND(READ_ONLY) | KIND(COPY_ON_WRITE) | KIND(WRITE_THROUGH))

/* An option that is not here is refused, so a new one reaches no child until someone has thought about it. */
static const char *const taken_options[] = {
	"allow_net", "deny_net", "add_host",     "net_rate",   "memory",    "disk",         "stack",
	"timeout",   "cpu_time", "cpus",         "pids",       "files",     "rootfs",       "allow_exec",
	"kill_on",   "io",       "no_fast_path", "max_output", "quiet",     "trap",         "level",
	"nesting",   "image",    "secret",       "allow_http", "deny_http", "idle_timeout",
};

/* What view_plan() can come up with, which is all that view_mount() expects. */
static const unsigned kinds_by_origin[] = {
	[FROM_SYSTEM] = ~(KIND(WRITE_THROUGH) | KIND(GUARDED)),
	[FROM_IMAGE] = KIND(COPY_ON_WRITE),
	[FROM_HOME] = KIND(PRIVATE),
	[FROM_TOOLCHAIN] = KIND(COPY_ON_WRITE) | KIND(LINK),
	[FROM_WORKSPACE] = KIND(PRIVATE) | KIND(GUARDED) | HOST_KINDS,
	[FROM_OPTION] = KIND(PRIVATE) | HOST_KINDS,
};

static const char *const fixed_places[VIEW_GUARDED + 1] = {
	[VIEW_PROC] = "/proc", [VIEW_SYS] = "/sys", [VIEW_DEV] = "/dev", [VIEW_TERMINALS] = "/dev/pts"};

bool child_request_takes(const ProtobufCFieldDescriptor *field)
{
	for (size_t i = 0; i < ARRAY_SIZE(taken_options); i++)
		if (streq(field->name, taken_options[i]))
			return true;
	return false;
}

static bool is_text(const char *text)
{
	return text && *text && strlen(text) < PATH_MAX;
}

static bool is_plain_path(const char *path)
{
	AUTO_FREE char *normal = is_text(path) && *path == '/' ? path_normalize(path) : NULL;
	return normal && streq(normal, path);
}

static bool is_sound_entry(const Trapbox__ChildRequest__Entry *entry)
{
	if (entry->kind >= ARRAY_SIZE(fixed_places) || entry->origin >= ARRAY_SIZE(kinds_by_origin) ||
	    !(kinds_by_origin[entry->origin] >> entry->kind & 1) || !is_plain_path(entry->guest) ||
	    (entry->mode & ~(ACCESSPERMS | S_ISVTX)) || entry->part >= VIEW_PART_COUNT)
		return false;
	if (fixed_places[entry->kind])
		return streq(entry->guest, fixed_places[entry->kind]) && !entry->host;
	if (entry->kind == VIEW_GUARDED)
		return is_plain_path(entry->host) && !streq(entry->guest, "/");
	if (entry->kind == VIEW_LINK)
		return is_text(entry->host) && !streq(entry->guest, "/");
	return entry->kind == VIEW_PRIVATE ? !entry->host : is_plain_path(entry->host);
}

static bool is_sound_service(const Trapbox__ChildRequest__Service *service)
{
	for (size_t i = 0; i < service->n_environment; i++)
		if (*service->environment[i] == '=' || !strchr(service->environment[i], '='))
			return false;
	return state_name_is_valid(service->name) &&
	       (!service->workspace || is_plain_path(service->workspace)) &&
	       (!service->caller_home || is_plain_path(service->caller_home));
}

static bool is_sound(const Trapbox__ChildRequest *request)
{
	bool has_root = false;
	for (size_t i = 0; i < request->n_entries; i++) {
		if (!is_sound_entry(request->entries[i]))
			return false;
		const bool is_root = streq(request->entries[i]->guest, "/");
		if (is_root && request->policy->image && request->entries[i]->origin != FROM_IMAGE)
			return false;
		has_root |= is_root;
	}
	for (size_t i = 0; i < request->n_hide_rules; i++)
		if (!is_text(request->hide_rules[i]->pattern))
			return false;
	return has_root && !request->base.n_unknown_fields && !request->policy->base.n_unknown_fields &&
	       is_plain_path(request->state_directory) && is_plain_path(request->home) &&
	       is_text(request->first_folder) &&
	       (request->store ? is_plain_path(request->store) : !request->store_has_all) &&
	       (request->store_has_all || !request->is_kept) &&
	       (!request->service || (request->store_has_all && is_sound_service(request->service))) &&
	       request->user->uid != UINT32_MAX && request->user->gid != UINT32_MAX &&
	       request->n_groups <= MAX_GROUPS_OF_USER && strlen(request->search_path) < PATH_MAX &&
	       request->umask <= ACCESSPERMS;
}

static int check_count(size_t count, size_t limit, const char *what)
{
	return count <= limit ? 0 : report_error("inside a sandbox there can be at most %zu %s", limit, what);
}

static int check_option(const Trapbox__Policy *policy, const struct policy_option *option)
{
	const ProtobufCFieldDescriptor *field = option_field(option);
	const size_t count = policy_count(policy, field);
	if (count && !child_request_takes(field))
		return report_error("--%s cannot be used inside a sandbox", option->name);
	if (count > MAX_CHILD_LIST_ITEMS)
		return report_error("--%s: inside a sandbox it can be given at most %d times", option->name,
				    MAX_CHILD_LIST_ITEMS);
	for (size_t i = 0; i < count; i++) {
		const struct policy_value value = policy_get(policy, field, i);
		const bool is_bad =
			field->type == PROTOBUF_C_TYPE_STRING
				? !is_text(value.text) || (option->check && option->check(value.text))
				: value.number < option->least;
		if (is_bad)
			return report_error("--%s: the request for a sandbox has a bad value", option->name);
	}
	return 0;
}

static int check_sizes(const Trapbox__ChildRequest *request)
{
	const size_t patterns = request->n_hide_rules + request->policy->n_kill_on;
	size_t mounts = 1;
	for (size_t i = 0; i < request->n_entries; i++)
		mounts += request->entries[i]->origin >= FROM_WORKSPACE && request->entries[i]->host &&
			  request->entries[i]->kind != VIEW_GUARDED;
	return check_count(request->n_entries, MAX_CHILD_ENTRIES, "mounts, with the default ones")
	    ?: check_count(request->n_private_files, MAX_CHILD_PATTERNS, "files of trapbox's own to hide")
	    ?: check_count(request->service ? request->service->n_environment : 0, MAX_CHILD_VARIABLES, "variables")
	    ?: check_count(request->n_named_rules, MAX_CHILD_LIST_ITEMS, "rules for --allow-net")
	    ?: check_count(patterns, MAX_CHILD_PATTERNS, "patterns for --hide, --unhide and --kill-on")
	    ?: check_count(patterns, MAX_PATTERNS_TIMES_MOUNTS / mounts, "patterns with this many mounts");
}

int child_request_read(const void *bytes, size_t size, Trapbox__ChildRequest **request)
{
	*request = size <= MAX_REQUEST_BYTES ? trapbox__child_request__unpack(NULL, size, bytes) : NULL;
	if (!*request || !is_sound(*request))
		return report_error("the request for a sandbox is malformed");
	return check_sizes(*request) ?: child_request_check_policy((*request)->policy);
}

int child_request_check_policy(const Trapbox__Policy *policy)
{
	int err = 0;
	FOR_EACH_OPTION(option)
		err = err ?: check_option(policy, option);
	return err;
}

void child_request_free(Trapbox__ChildRequest **request)
{
	trapbox__child_request__free_unpacked(TAKE(*request), NULL);
}

static void plan_service(const Trapbox__ChildRequest__Service *service, struct view *view)
{
	for (size_t i = 0; i < service->n_environment; i++)
		strings_add(&view->environment, service->environment[i]);
	view->workspace = service->workspace ? xstrdup(service->workspace) : NULL;
	view->caller_home = service->caller_home ? xstrdup(service->caller_home) : NULL;
}

int child_request_plan_view(const Trapbox__ChildRequest *request, struct view *view)
{
	*view = (struct view){.policy = request->policy,
			      .uid = request->user->uid,
			      .gid = request->user->gid,
			      .home = xstrdup(request->home),
			      .start = xstrdup(request->first_folder),
			      .git_identity = request->git_identity ? xstrdup(request->git_identity) : NULL};
	for (size_t i = 0; i < request->n_groups; i++)
		APPEND(view->account.groups, view->account.group_count) = request->groups[i];
	if (request->service)
		plan_service(request->service, view);
	environment_assign(&view->environment, xprintf("PATH=%s", request->search_path));
	for (size_t i = 0; i < request->n_entries; i++) {
		const Trapbox__ChildRequest__Entry *entry = request->entries[i];
		struct view_entry *added =
			view_add(view, entry->kind, entry->origin, entry->guest, entry->host);
		added->mode = entry->mode;
		added->part = entry->part;
	}
	view_plan_anchors(view);
	view->hidden.state_path = xstrdup(request->state_directory);
	for (size_t i = 0; i < request->n_private_files; i++)
		hide_add_private_folder(&view->hidden, (struct file_id){request->private_files[i]->device,
									request->private_files[i]->inode});
	hide_add_defaults(&view->hidden);
	for (size_t i = 0; i < request->n_hide_rules; i++)
		if (hide_add(&view->hidden, request->hide_rules[i]->pattern, request->hide_rules[i]->unhide))
			return report_error("--hide %s: not a pattern", request->hide_rules[i]->pattern);
	return 0;
}
