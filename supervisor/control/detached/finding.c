/* How detached sandboxes are named and found. */
#include <sys/random.h>

#include "base/message.h"
#include "supervisor/client/client.h"
#include "supervisor/control/detached/detached.h"
#include "supervisor/policy/options.h"
#include "supervisor/state/labels.h"

/* Long enough that a service can hand an id to its user, and nobody else can guess it. */
int choose_id(Trapbox__Policy *policy)
{
	uint64_t random[2];
	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		return report_errno(errno, "cannot choose an id");
	policy->keep = xprintf("%016lx%016lx", random[0], random[1]);
	policy->has_rm = policy->rm = true;
	return 0;
}

int inherit_variables(Trapbox__Policy *policy)
{
	AUTO_FREE char *name = policy->from ? xstrndup(policy->from, strcspn(policy->from, ":")) : NULL;
	if (!name || !state_name_is_valid(name))
		return 0;
	AUTO_CLIENT struct client client;
	int err = client_open_with(&client, name, *MESSAGE(Hello, hello, .is_copy = true, .is_brief = true));
	if (err)
		return err == -ENOTCONN ? 0 : err;
	const Trapbox__Welcome *welcome = client.response->welcome;
	AUTO_STRINGS struct strings variables = {0};
	strings_of_bytes(&variables, welcome->variables, welcome->n_variables);
	AUTO_POLICY Trapbox__Policy *inherited = policy_new();
	/* A bare name would take a value of ours, so only the charter is believed about those. */
	for (size_t i = 0; i < variables.count; i++)
		if (strchr(variables.items[i], '='))
			APPEND(inherited->env, inherited->n_env) = xstrdup(variables.items[i]);
	/* The copy's own come last, and so they hold. */
	for (size_t i = 0; i < policy->n_env; i++)
		APPEND(inherited->env, inherited->n_env) = policy->env[i];
	free(policy->env);
	policy->env = TAKE(inherited->env);
	policy->n_env = inherited->n_env;
	inherited->n_env = 0;
	return 0;
}

static int tell_of(int out_fd, const Trapbox__Request *request, const struct state_directory *directory,
		   char *name)
{
	const Trapbox__ListSandboxes *asked = request->list_sandboxes;
	AUTO_POLICY Trapbox__Policy *policy = sandbox_stored_policy(directory, name);
	AUTO_CLOSE int fd = openat(directory->sandboxes_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (!policy || fd < 0)
		return 0;
	if (!sandbox_folder_is_in_use(fd)) {
		sandbox_remove_if_spent(directory, name);
		return 0;
	}
	if (!policy_has_metadata(policy, &(struct strings){asked->metadata, asked->n_metadata}))
		return 0;
	AUTO_CLIENT struct client client;
	const Trapbox__Status *status = client_peek_status(&client, name);
	if (client.server_has_gone)
		return 0;
	return frame_write_response(
		out_fd, request->id,
		RESPONSE(SANDBOX, sandbox,
			 MESSAGE(SandboxInfo, sandbox_info, .id = name, .n_metadata = policy->n_metadata,
				 .metadata = policy->metadata, .status = (Trapbox__Status *)status)));
}

static int list(int out_fd, const Trapbox__Request *request)
{
	/* A field that is not known may narrow the list. */
	if (request->list_sandboxes->base.n_unknown_fields)
		return report_errno(ENOSYS,
				    "trapbox " TRAPBOX_VERSION " does not know a field of this request");
	AUTO_STATE_DIRECTORY struct state_directory directory;
	AUTO_STRINGS struct strings names = {0};
	int err = state_directory_open(&directory);
	if (!err && (err = list_folder(directory.sandboxes_fd, &names)))
		report_errno(err, "%s", directory.path);
	strings_sort(&names);
	for (size_t i = 0; !err && i < names.count; i++)
		err = state_name_is_valid(names.items[i])
			      ? tell_of(out_fd, request, &directory, names.items[i])
			      : 0;
	Trapbox__Response *done = RESPONSE(DONE, done, EMPTY);
	done->last = true;
	return err ?: frame_write_response(out_fd, request->id, done);
}

int serve_listing(int out_fd, const Trapbox__Request *request)
{
	AUTO_STRINGS struct strings said = {0};
	MESSAGES_TO(&said);
	const int err = list(out_fd, request);
	AUTO_FREE char *message = lines_for_client(&said);
	if (err)
		frame_write_error(out_fd, request->id, ERROR_KIND(FAILED), err, message);
	return err ? EXIT_TRAPBOX_ERROR : 0;
}
