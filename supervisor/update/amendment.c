#include "supervisor/update/amendment.h"

#include "emulation/net/outside/new_rules.h"
#include "supervisor/policy/limit_options.h"

int amendment_check(const struct amendment *amendment)
{
	const Trapbox__PolicyChange *change = amendment->change;
	const int err = limits_check_change(amendment->sandbox, change);
	return err || !change_names_gateway(change)
		       ? err
		       : gateway_check(amendment->sandbox, change->policy, amendment->values,
				       amendment->value_count);
}

int amendment_make(struct amendment *amendment)
{
	struct sandbox *sandbox = amendment->sandbox;
	const Trapbox__PolicyChange *change = amendment->change;
	/* First, since the host of an --allow-http rule must never be open without that rule. */
	const int err =
		change_names_gateway(change)
			? gateway_install(sandbox, change->policy, amendment->values, amendment->value_count)
			: 0;
	if (err) {
		sandbox_end(sandbox, EXIT_TRAPBOX_ERROR);
		return err;
	}
	if (change_names_egress(change)) {
		network_change_egress(sandbox, &amendment->egress,
				      change_names(change, "allow-http") ||
					      change_names(change, "deny-http"));
		gateway_cut_disallowed(sandbox);
	}
	limits_make_change(sandbox, change);
	return 0;
}

void amendment_free(struct amendment *amendment)
{
	egress_config_free(&amendment->egress);
	while (amendment->value_count)
		close(amendment->values[--amendment->value_count].fd);
	free(TAKE(amendment->values));
}
