/* From the plan of a run to the request for a child. */
#include <sys/prctl.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include "base/message.h"
#include "emulation/limits/limits.h"
#include "supervisor/nesting/inner.h"
#include "supervisor/policy/limit_options.h"
#include "supervisor/policy/options.h"

#define OTHER_VERSION "this sandbox is run by another version of trapbox; use the one that it has put on PATH"

/* These are in the plan by now, or are served here. Any other option goes to the supervisor, to take or
 * refuse. */
static const char *const own_options[] = {
	"ro",   "rw",     "cow",  "tmp",        "no_workspace", "hide", "unhide",
	"keep", "from",   "user", "workspace",  "workdir",      "env",  "audit",
	"ask",  "report", "pull", "entrypoint", "metadata",     "rm",
};

static long ask_supervisor(enum guest_request request, uint64_t first, uint64_t second, uint64_t third)
{
	return or_errno(prctl(PRCTL_TRAPBOX, request, first, second, third));
}

bool is_inside_sandbox(void)
{
	return ask_supervisor(REQUEST_CHILD, 0, 0, 0) > 0;
}

#ifdef __SANITIZE_ADDRESS__
/* The leak checker needs ptrace, which a guest lacks. */
int __lsan_is_turned_off(void)
{
	return is_inside_sandbox();
}
#endif

const char *inner_look_around(struct surroundings *around)
{
	if (ask_supervisor(REQUEST_CHILD, 0, 0, 0) != NESTING_VERSION)
		return OTHER_VERSION;
	ask_supervisor(REQUEST_CHILD, 0, 0, (uintptr_t)around);
	return *around->obstacle ? around->obstacle : NULL;
}

int inner_give_order(const struct inner *inner, enum child_order order, uint64_t value)
{
	return (int)ask_supervisor(REQUEST_CHILD_ORDER, inner->grant.number, order, value);
}

static bool is_own_option(const ProtobufCFieldDescriptor *field)
{
	for (size_t i = 0; i < ARRAY_SIZE(own_options); i++)
		if (streq(field->name, own_options[i]))
			return true;
	return false;
}

static Trapbox__Policy *policy_for_supervisor(const Trapbox__Policy *whole)
{
	Trapbox__Policy *policy = policy_new();
	FOR_EACH_OPTION(option) {
		const ProtobufCFieldDescriptor *field = option_field(option);
		for (size_t i = 0; !is_own_option(field) && i < policy_count(whole, field); i++)
			policy_put(policy, field, policy_get(whole, field, i));
	}
	return policy;
}

static unsigned named_limits(const Trapbox__Policy *given)
{
	unsigned named = 0;
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		named |= (unsigned)policy_count(given, option_field(option_named(limit_option(limit))))
			 << limit;
	return named;
}

/* The items of the request's lists are allocated one by one, and borrow their strings. */
static void add_plan(Trapbox__ChildRequest *request, const struct view *view)
{
	FOR_EACH_ENTRY(entry, view) {
		Trapbox__ChildRequest__Entry *item = NEW(Trapbox__ChildRequest__Entry);
		*item = (Trapbox__ChildRequest__Entry){
			PROTOBUF_C_MESSAGE_INIT(&trapbox__child_request__entry__descriptor),
			entry->kind,
			entry->origin,
			entry->guest,
			entry->host,
			entry->mode,
			true,
			entry->part};
		APPEND(request->entries, request->n_entries) = item;
	}
	const struct hide_rules *hidden = &view->hidden;
	for (const struct hide_rule *rule = hidden->rules; rule < hidden->rules + hidden->rule_count;
	     rule++) {
		if (rule->is_default)
			continue;
		Trapbox__ChildRequest__HideRule *item = NEW(Trapbox__ChildRequest__HideRule);
		*item = (Trapbox__ChildRequest__HideRule){
			PROTOBUF_C_MESSAGE_INIT(&trapbox__child_request__hide_rule__descriptor),
			rule->pattern, rule->unhide};
		APPEND(request->hide_rules, request->n_hide_rules) = item;
	}
	for (size_t i = 0; i < hidden->private_folder_count; i++) {
		Trapbox__ChildRequest__FileId *item = NEW(Trapbox__ChildRequest__FileId);
		*item = (Trapbox__ChildRequest__FileId){
			PROTOBUF_C_MESSAGE_INIT(&trapbox__child_request__file_id__descriptor),
			hidden->private_folders[i].device, hidden->private_folders[i].inode};
		APPEND(request->private_files, request->n_private_files) = item;
	}
}

static void free_list(void *list, size_t count)
{
	for (size_t i = 0; i < count; i++)
		free(((void **)list)[i]);
	free(list);
}

static void pack_request(const struct inner *inner, struct buffer *bytes)
{
	const struct view *view = inner->view;
	const struct observer *observer = inner->sandbox->observer;
	AUTO_POLICY Trapbox__Policy *policy = policy_for_supervisor(view->policy);
	Trapbox__User user = {PROTOBUF_C_MESSAGE_INIT(&trapbox__user__descriptor), view->uid, view->gid,
			      NULL};
	const bool is_kept = inner->state->lifetime == STATE_KEPT;
	Trapbox__ChildRequest__Service service = {
		PROTOBUF_C_MESSAGE_INIT(&trapbox__child_request__service__descriptor),
		is_kept ? inner->state->name : inner->state->run_name,
		view->environment.count,
		view->environment.items,
		view->workspace,
		view->caller_home};
	Trapbox__ChildRequest request = {
		.base = PROTOBUF_C_MESSAGE_INIT(&trapbox__child_request__descriptor),
		.policy = policy,
		.named_limits = named_limits(inner->given),
		.state_directory = inner->state->directory.path,
		.store = inner->store,
		.store_has_all = is_kept || inner->state->is_fork || inner->is_long_lived,
		.is_kept = is_kept,
		.service = inner->is_long_lived ? &service : NULL,
		.user = &user,
		.n_groups = view->account.group_count,
		.groups = view->account.groups,
		.home = view->home,
		.first_folder = view->start,
		.umask = inner->command->umask,
		.search_path = (char *)view_search_path(view),
		.command_name = inner->command->arguments[0] ?: "",
		.git_identity = view->git_identity,
		.wants_denials = !!observer,
		.wants_allowed = observer && observer->wants_allowed,
		.wants_looks = observer && observer->wants_looks,
		.wants_report = limits_of(inner->sandbox)->measures_peak,
		.can_ask = observer && observer->ask,
		/* What learn adds is only as much as it can get. */
		.n_named_rules = observer && observer->wants_looks ? 0 : inner->given->n_allow_net,
		.named_rules = inner->given->allow_net,
	};
	add_plan(&request, view);
	const size_t size = trapbox__child_request__get_packed_size(&request);
	buffer_set_length(bytes,
			  trapbox__child_request__pack(&request, (uint8_t *)buffer_reserve(bytes, size)));
	free_list(request.entries, request.n_entries);
	free_list(request.hide_rules, request.n_hide_rules);
	free_list(request.private_files, request.n_private_files);
}

static bool has_project(const struct view *view)
{
	FOR_EACH_ENTRY(entry, view)
		if (entry->kind == VIEW_COPY_ON_WRITE &&
		    (entry->origin >= FROM_WORKSPACE || entry->origin == FROM_IMAGE))
			return true;
	return false;
}

static int report_refusal(struct child_grant *grant)
{
	char *rest = grant->refusal;
	for (const char *line; (line = strsep(&rest, "\n"));)
		if (*line)
			report_error("%s", line);
	return -EINVAL;
}

int inner_request_child(struct inner *inner)
{
	struct view *view = inner->view;
	if (ask_supervisor(REQUEST_CHILD, 0, 0, 0) != NESTING_VERSION)
		return report_error(OTHER_VERSION);
	const bool counts_changes =
		has_project(view) && (!view->policy->quiet || inner->state->lifetime == STATE_RECENT);
	int err = state_hand_over_store(inner->state, &view->hidden, inner->is_long_lived, counts_changes,
					&inner->store);
	if (err)
		return err;
	AUTO_BUFFER struct buffer bytes = {0};
	pack_request(inner, &bytes);
	err = (int)ask_supervisor(REQUEST_CHILD, (uintptr_t)bytes.data, bytes.length,
				  (uintptr_t)&inner->grant);
	inner->is_granted = !err;
	if (err && *inner->grant.refusal)
		return report_refusal(&inner->grant);
	if (err == -E2BIG)
		return report_error("inside a sandbox, the options and variables can come to at most %d KiB",
				    MAX_REQUEST_BYTES >> 10);
	return err ? report_errno(err, "asking for a sandbox inside this one") : 0;
}

int inner_update(struct request_relay *relay, const Trapbox__PolicyChange *change, bool only_checks)
{
	const struct inner *inner = CONTAINER_OF(relay, struct inner, relay);
	AUTO_POLICY Trapbox__Policy *policy = policy_for_supervisor(change->policy);
	Trapbox__PolicyChange sent = *change;
	sent.policy = policy;
	AUTO_BUFFER struct buffer bytes = {0};
	message_pack(&bytes, &sent.base);
	struct child_update order = {(uintptr_t)bytes.data, bytes.length, only_checks, ""};
	const int err = inner_give_order(inner, ORDER_UPDATE, (uintptr_t)&order);
	if (err)
		return *order.refusal ? report_error("%s", order.refusal)
				      : report_errno(err, "updating the sandbox");
	if (!only_checks)
		limits_of(inner->sandbox)->values[LIMIT_OUTPUT] = limit_in_policy(policy, LIMIT_OUTPUT);
	return 0;
}

void inner_close(struct inner *inner)
{
	free(TAKE(inner->store));
	if (!inner->is_granted)
		return;
	inner_give_order(inner, ORDER_END, 0);
	close_fd(&inner->grant.loader);
	close_fd(&inner->grant.news);
}
