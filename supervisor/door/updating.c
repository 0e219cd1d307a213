/* The door's side of an update (supervisor/update/steps.h). What is asked comes from the client's own bytes.
 */
#include <ctype.h>
#include <sys/wait.h>

#include "base/gateway.h"
#include "base/helper.h"
#include "base/message.h"
#include "helpers/broker/rule_mail.h"
#include "supervisor/door/parts.h"
#include "supervisor/gateway/process.h"
#include "supervisor/hold/orders.h"
#include "supervisor/policy/change.h"
#include "supervisor/policy/file.h"
#include "supervisor/policy/http_options.h"
#include "supervisor/policy/network_options.h"
#include "supervisor/state/charter.h"
#include "supervisor/update/steps.h"
#include "supervisor/view/trust.h"

struct update {
	struct door *door;
	int fd;
	const Trapbox__Update *asked;
	struct strings named, valued, said;
	Trapbox__PolicyChange change;
	struct egress_config egress;
	size_t next_port; /* so that none is opened twice */
	struct helper gateway;
};

static void update_free(struct update *update)
{
	strings_free(&update->named);
	strings_free(&update->valued);
	strings_free(&update->said);
	policy_free(&update->change.policy);
	egress_config_free(&update->egress);
}

static Trapbox__Policy *unpack_policy(const struct buffer *bytes)
{
	return trapbox__policy__unpack(NULL, bytes->length, (const uint8_t *)buffer_text(bytes));
}

int door_learn_policy(struct door *door, struct door_note *note)
{
	AUTO_BUFFER struct buffer bytes = {0};
	if (note->fd_count < 1 || lseek(note->fds[0], 0, SEEK_SET) ||
	    read_to_end(note->fds[0], &bytes, INT_MAX))
		return -EPROTO;
	door->policy = unpack_policy(&bytes);
	if (note->fd_count == 3) {
		door->rule_sender = take_fd(&note->fds[1]);
		door->rule_receiver = take_fd(&note->fds[2]);
	}
	return door->policy ? 0 : -EPROTO;
}

/* The level's own rules would come back at the next start. */
static int check_level(const Trapbox__Policy *policy)
{
	AUTO_POLICY Trapbox__Policy *whole = policy_effective(policy);
	return whole->n_allow_net == policy->n_allow_net
		       ? 0
		       : report_error("--allow-net: this sandbox's level allows public, so keep that in the "
				      "list, and take hosts away with --deny-net");
}

static int check_value(const Trapbox__SecretValue *secret, const Trapbox__Policy *given)
{
	bool is_named = false;
	for (size_t i = 0; i < given->n_secret; i++)
		is_named |= streq(secret_rule_of(given->secret[i]).name, secret->name);
	if (!is_named)
		return report_error("there is a value for a secret that the update does not name");
	if (secret->value.len < MIN_SECRET_BYTES || secret->value.len > MAX_SECRET_BYTES)
		return report_error("--secret %s: a secret has from %d to %d bytes", secret->name,
				    MIN_SECRET_BYTES, MAX_SECRET_BYTES);
	for (size_t i = 0; i < secret->value.len; i++)
		if (iscntrl(secret->value.data[i]))
			return report_error(
				"--secret %s: its value has a newline or another control character",
				secret->name);
	return 0;
}

static int read_values(struct update *update, const Trapbox__Policy *given)
{
	for (size_t i = 0; i < update->asked->n_secret_values; i++) {
		const Trapbox__SecretValue *secret = update->asked->secret_values[i];
		const int err = strings_contain(&update->valued, secret->name)
					? report_error("--secret %s: it has two values", secret->name)
					: check_value(secret, given);
		if (err)
			return err;
		strings_add(&update->valued, secret->name);
	}
	update->change.valued = update->valued.items;
	update->change.n_valued = update->valued.count;
	return 0;
}

static int read_request(struct update *update, const struct passage *passage, const Trapbox__Request *request)
{
	if (!request || !update->door->policy)
		return report_errno(EPERM, "no client has asked for an update");
	if (!passage->may_apply)
		return report_errno(EPERM, "a client with more seccomp filters than the sandbox was started "
					   "with cannot update it");
	AUTO_POLICY Trapbox__Policy *given = policy_new();
	update->asked = request->update;
	int err = policy_read_with_keys(
		given, "update", *update->asked->policy ? update->asked->policy : "{}", &update->named);
	err = err ?: change_check_options(&update->named) ?: read_values(update, given);
	if (err)
		return err;
	Trapbox__PolicyChange *change = &update->change;
	change->named = update->named.items;
	change->n_named = update->named.count;
	change->policy = policy_copy(update->door->policy);
	policy_replace(change->policy, given, &update->named);
	err = check_level(change->policy) ?: policy_check_no_host_opens(update->door->policy, change->policy);
	return !err && change_names_egress(change) ? network_read_egress(change->policy, &update->egress)
						   : err;
}

static int reply(struct update *update, int err, const struct buffer *bytes)
{
	AUTO_BUFFER struct buffer lines = {0};
	hold_add_lines(&lines, &update->said);
	return hold_send(update->fd, err, err ? &lines : bytes) ?: err;
}

static int open_listener(struct update *update, size_t index)
{
	const Trapbox__Policy *policy = update->change.policy;
	if (!change_names(&update->change, "publish") || index < update->next_port ||
	    index >= policy->n_publish)
		return report_errno(EPERM, "no client has asked for that port");
	update->next_port = index + 1;
	return network_open_port(policy->publish[index]);
}

static int open_value(const struct update *update, size_t index)
{
	if (index >= update->valued.count)
		return report_errno(EPERM, "no client has sent that secret");
	const ProtobufCBinaryData value = update->asked->secret_values[index]->value;
	const int fd = open_text_file("secret", value.data, value.len);
	return fd < 0 ? report_errno(fd, "--secret %s", update->valued.items[index]) : fd;
}

static int open_roots(void)
{
	AUTO_BUFFER struct buffer roots = {0};
	trust_read_host_roots(&roots);
	const int fd = open_text_file("roots", buffer_text(&roots), roots.length);
	return fd < 0 ? report_errno(fd, "cannot start the gateway") : fd;
}

/* The supervisor can run no program. */
static int start_gateway(struct update *update)
{
	if (update->gateway.pid || !policy_needs_gateway(update->change.policy))
		return report_errno(EPERM, "no client has asked for a gateway");
	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
	return gateway_process_fork(&update->gateway) ?: update->gateway.socket;
}

static int open_descriptor(struct update *update, int step, size_t index)
{
	switch (step) {
	case UPDATE_LISTEN:
		return open_listener(update, index);
	case UPDATE_VALUE:
		return open_value(update, index);
	case UPDATE_ROOTS:
		return open_roots();
	case UPDATE_GATEWAY:
		return start_gateway(update);
	default:
		return -EPROTO;
	}
}

static int give_descriptor(struct update *update, int step, const struct buffer *asked)
{
	size_t index = SIZE_MAX;
	if (asked->length == sizeof(index))
		memcpy(&index, asked->data, sizeof(index));
	AUTO_CLOSE int fd = open_descriptor(update, step, index);
	return reply(update, MIN(fd, 0), &(struct buffer){0})
		       ?: send_fds(update->fd, (struct iovec){&(char){0}, 1}, &fd, 1);
}

static int store(const struct update *update, struct buffer *stored)
{
	const char *name = update->door->name;
	AUTO_STATE_DIRECTORY struct state_directory directory;
	int err = state_directory_open(&directory);
	if (err)
		return err;
	AUTO_CLOSE int folder =
		or_errno(openat(directory.sandboxes_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC));
	AUTO_CHARTER struct charter charter = {0};
	AUTO_MANIFEST struct manifest manifest = {0};
	err = folder < 0 ? sandbox_folder_report(folder, name)
			 : charter_read(&charter, &directory, name, folder);
	/* The manifest is the supervisor's word, and must not become a charter. */
	if (!err && !charter.exists)
		err = report_error("sandbox %s has lost its charter: stop it, and start it again", name);
	err = err ?: charter_impose(&charter, &manifest);
	if (err)
		return err;
	AUTO_POLICY Trapbox__Policy *policy = unpack_policy(&manifest.policy);
	if (!policy)
		return report_error("sandbox %s: its policy is damaged", name);
	policy_replace(policy, update->change.policy, &update->named);
	message_pack(stored, &policy->base);
	charter_set_manifest(&charter, stored, &manifest.hidden);
	return charter_save(&charter);
}

static void commit(struct update *update)
{
	struct door *door = update->door;
	AUTO_BUFFER struct buffer stored = {0};
	const int err = door->charter_fd < 0 && update->named.count ? store(update, &stored) : 0;
	/* The sandbox ends with us, rather than go on with a dialer that has the old rules. */
	if (!err && door->rule_sender >= 0 && change_names_egress(&update->change) &&
	    rule_mail_send(door->rule_sender, door->rule_receiver, &update->egress))
		_exit(EXIT_TRAPBOX_ERROR);
	if (!err) {
		policy_free(&door->policy);
		door->policy = TAKE(update->change.policy);
	}
	reply(update, err, &stored);
}

void door_update(struct door *door, struct passage *passage, int fd)
{
	AUTO_MESSAGE Trapbox__Request *request = passage_take_request(passage, TRAPBOX__REQUEST__BODY_UPDATE);
	CLEANUP(update_free) struct update update = {door, fd, .change = TRAPBOX__POLICY_CHANGE__INIT};
	MESSAGES_TO(&update.said);
	AUTO_BUFFER struct buffer bytes = {0};
	int step = 0, err = read_request(&update, passage, request);
	if (!err)
		message_pack(&bytes, &update.change.base);
	err = reply(&update, err, &bytes);
	while (!err && (err = hold_receive(fd, &step, &bytes)) == 0 && step != UPDATE_COMMIT)
		err = give_descriptor(&update, step, &bytes);
	if (!err && step == UPDATE_COMMIT)
		commit(&update);
}
