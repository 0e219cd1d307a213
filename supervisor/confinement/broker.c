/* What the broker is told of the policy. */
#include "base/message.h"
#include "emulation/net/unix_names.h"
#include "helpers/broker/server.h"
#include "supervisor/confinement/confinement.h"
#include "supervisor/door/door.h"
#include "vfs/fs/devices/devices.h"

static void add_mount(struct broker_policy *policy, const struct view *view, const struct view_entry *entry)
{
	struct writable_mount *mount = &APPEND(policy->mounts, policy->mount_count);
	*mount = (struct writable_mount){entry->mount->host, entry->mount->root->fd, {0}};
	FOR_EACH_ENTRY(other, view) {
		const char *below =
			other != entry && other->mount ? path_below(other->guest, entry->guest) : NULL;
		if (below)
			strings_add_owned(&mount->covered, path_join("/", below));
	}
}

static int confine(const void *confinement)
{
	return confine_broker_files(confinement) ?: confine_broker_capabilities() ?: confine_broker_calls();
}

static int confine_dialer(void)
{
	return confine_dialer_files() ?: confine_dialer_calls();
}

static int keep_run(const void *confinement)
{
	return state_keep_recent_run(((const struct broker_confinement *)confinement)->of.state);
}

void confinement_describe(const struct broker_confinement *own, struct broker_policy *policy)
{
	const struct confinement *confinement = &own->of;
	const struct state *state = confinement->state;
	const bool is_kept = state->lifetime == STATE_KEPT;
	*policy = (struct broker_policy){
		.run_path = run_folder_path(&state->directory, state->run_name),
		.sandbox_path = is_kept ? sandbox_folder_path(&state->directory, state->name) : NULL,
		.loopback_port = own->loopback_port,
		.control_socket =
			is_kept ? openat(state->sandbox_fd, CONTROL_SOCKET_NAME, O_PATH | O_CLOEXEC) : -1,
		.network = confinement_needs_dialer(confinement) ? network_of(confinement->sandbox) : NULL,
		.grants = confinement->take_grants ? confinement->take_grants() : -1,
		.rule_mail = door_take_rule_mail(),
		.is_on_terminal = own->is_on_terminal,
		.context = own,
		.confine = confine,
		.confine_dialer = confine_dialer,
		.keep_run = state->lifetime == STATE_RECENT ? keep_run : NULL,
	};
	FOR_EACH_ENTRY(entry, confinement->view)
		if (entry->kind == VIEW_WRITE_THROUGH)
			add_mount(policy, confinement->view, entry);
	const struct vfs_mount *mount;
	DL_FOREACH(confinement->sandbox->vfs.mounts, mount)
		if (host_socket_of(mount) >= 0)
			APPEND(policy->host_sockets, policy->host_socket_count) = host_socket_of(mount);
	policy->terminal_count = terminals_list_handles(&confinement->sandbox->vfs, &policy->terminals);
}

int confinement_start_broker(const struct broker_confinement *confinement)
{
	CLEANUP(broker_policy_free) struct broker_policy policy;
	confinement_describe(confinement, &policy);
	const int err = broker_start(&policy);
	return err ? report_errno(err, "cannot start the broker") : 0;
}
