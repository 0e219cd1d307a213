/* The supervisor's side of an update (steps.h). All that can fail comes before the door's commit. */
#include "base/helper.h"
#include "base/message.h"
#include "emulation/limits/limits.h"
#include "supervisor/control/handlers.h"
#include "supervisor/gateway/secrets.h"
#include "supervisor/hold/orders.h"
#include "supervisor/policy/network_options.h"
#include "supervisor/state/manifest.h"
#include "supervisor/update/amendment.h"
#include "supervisor/update/ports.h"
#include "supervisor/update/steps.h"

struct update {
	struct control_server *server;
	int door;
	struct buffer reply; /* the door's last */
	Trapbox__PolicyChange *change;
	struct amendment amendment;
	struct port_plan ports;
};

static void update_free(struct update *update)
{
	close_fd(&update->door);
	buffer_free(&update->reply);
	message_free(&update->change);
	amendment_free(&update->amendment);
	port_plan_free(&update->ports);
}

static int report_door(int err)
{
	return report_errno(err, "the sandbox's door");
}

static int hear_door(struct update *update)
{
	int result;
	const int err = hold_receive(update->door, &result, &update->reply);
	if (err || result >= 0)
		return err ? report_door(err) : 0;
	AUTO_STRINGS struct strings lines = {0};
	hold_take_lines(&update->reply, 0, &lines);
	for (size_t i = 0; i < lines.count; i++)
		notice("%s", lines.items[i]);
	return result == -ESTALE ? -EAGAIN : result;
}

static int ask_door(struct update *update, enum update_step step, size_t index)
{
	const int err = hold_send(update->door, step, &(struct buffer){(char *)&index, sizeof(index), 0});
	return err ? report_door(err) : hear_door(update);
}

/* For a step whose reply is followed by one. */
static int get_descriptor(struct update *update, enum update_step step, size_t index)
{
	int fd = -1, count = 1, err = ask_door(update, step, index);
	if (err)
		return err;
	err = receive_fds(update->door, (struct iovec){&(char){0}, 1}, &fd, &count);
	return err == 1 && count == 1 ? fd : report_door(MIN(err, 0) ?: MIN(count, 0) ?: -EPROTO);
}

static int read_change(struct update *update)
{
	const int err = update->door < 0 ? report_door(update->door) : hear_door(update);
	if (err)
		return err;
	update->change = trapbox__policy_change__unpack(NULL, update->reply.length,
							(const uint8_t *)buffer_text(&update->reply));
	return update->change ? 0 : report_door(-EPROTO);
}

static int prepare_ports(struct update *update)
{
	int err = network_plan_ports(update->server->sandbox, update->change->policy, &update->ports);
	for (size_t i = 0; !err && i < update->ports.count; i++) {
		struct planned_port *port = &update->ports.ports[i];
		if (!port->present) {
			port->listener = get_descriptor(update, UPDATE_LISTEN, i);
			err = MIN(port->listener, 0);
		}
	}
	return err;
}

/* Each is a file that only the gateway reads. */
static int get_values(struct update *update)
{
	struct amendment *amendment = &update->amendment;
	for (size_t i = 0; i < update->change->n_valued; i++) {
		const int fd = get_descriptor(update, UPDATE_VALUE, i);
		if (fd < 0)
			return fd;
		APPEND(amendment->values, amendment->value_count) =
			(struct secret_value){update->change->valued[i], fd};
	}
	return 0;
}

static int start_gateway(struct update *update)
{
	const struct control_server *server = update->server;
	if (server->sandbox->children)
		return report_error(
			"the first secret or HTTP rule cannot be added while a nested sandbox runs");
	AUTO_CLOSE int roots = get_descriptor(update, UPDATE_ROOTS, 0);
	const int socket = roots < 0 ? roots : get_descriptor(update, UPDATE_GATEWAY, 0);
	return socket < 0 ? socket
			  : gateway_attach_late(server->sandbox, server->view, server->state->scratch, socket,
						roots);
}

static int prepare(struct update *update)
{
	const Trapbox__PolicyChange *change = update->change;
	struct request_relay *relay = update->server->relay;
	if (secrets_check_added(update->server->view->policy, change->policy))
		return -EINVAL;
	if (relay)
		return relay->update(relay, change, true);
	update->amendment = (struct amendment){update->server->sandbox, .change = change};
	int err = get_values(update) ?: amendment_check(&update->amendment);
	if (!err && change_names_egress(change))
		err = network_read_egress(change->policy, &update->amendment.egress);
	if (!err && change_names(change, "publish"))
		err = prepare_ports(update);
	/* Last, since it stays if the commit fails. With no rules it takes no connection. */
	return !err && gateway_is_needed_for(change->policy) ? start_gateway(update) : err;
}

/* The charter is what counts, so after a failure the two only differ. */
static void copy_to_manifest(const struct state *state, const struct buffer *policy)
{
	AUTO_MANIFEST struct manifest manifest = {0};
	if (policy->length && manifest_read(state->sandbox_fd, &manifest) == 0)
		manifest_write(state->sandbox_fd, false, policy, &manifest.hidden);
}

static int carry_out(struct update *update)
{
	const Trapbox__PolicyChange *change = update->change;
	struct sandbox *sandbox = update->server->sandbox;
	struct request_relay *relay = update->server->relay;
	copy_to_manifest(update->server->state, &update->reply);
	if (relay)
		return relay->update(relay, change, false);
	const int err = amendment_make(&update->amendment);
	if (!err && change_names(change, "idle-timeout"))
		control_set_idle_timeout(update->server, change->policy);
	if (!err && change_names(change, "publish"))
		port_plan_carry_out(&update->ports, sandbox);
	return err;
}

int handle_update(struct control_call *call, const Trapbox__Request *request UNUSED)
{
	struct control_server *server = call->server;
	CLEANUP(update_free)
	struct update update = {server, .door = door_offer_update(server, call->connection->number_at_door)};
	int err = read_change(&update) ?: prepare(&update);
	err = err ?: ask_door(&update, UPDATE_COMMIT, 0) ?: carry_out(&update);
	call->error_kind = err == -EINVAL ? ERROR_KIND(BAD_POLICY) : ERROR_KIND(FAILED);
	if (err)
		return err;
	AUTO_PORT_LIST struct port_list ports = port_list_of(server->sandbox);
	return call_finish(
		call, RESPONSE(UPDATED, updated,
			       MESSAGE(Updated, updated, .n_published = ports.count, .published = ports.items,
				       .max_output = limits_of(server->sandbox)->values[LIMIT_OUTPUT])));
}
