/* An update of a long-lived child. It comes from a guest, so it is held to the parent as the first request
 * was. */
#include "base/message.h"
#include "emulation/core/memory.h"
#include "supervisor/control/frames.h"
#include "supervisor/control/server.h"
#include "supervisor/nesting/ceiling.h"
#include "supervisor/nesting/child_parts.h"
#include "supervisor/nesting/request.h"
#include "supervisor/update/amendment.h"

static int update(struct sandbox *child, const Trapbox__PolicyChange *change, bool only_checks)
{
	CLEANUP(amendment_free) struct amendment amendment = {child, .change = change};
	int err = change_check_options(&(struct strings){change->named, change->n_named});
	err = err ?: child_request_check_policy(change->policy);
	err = err ?: ceiling_check_change(child, change, &amendment.egress);
	err = err ?: amendment_check(&amendment);
	return err || only_checks ? err : amendment_make(&amendment);
}

int child_update(const struct call *call, struct child *child)
{
	struct child_update order;
	int err = guest_read(call, call->args[4], &order, sizeof(order));
	if (err || order.size > MAX_REQUEST_BYTES)
		return err ?: -E2BIG;
	AUTO_FREE uint8_t *bytes = xalloc(order.size + 1);
	err = guest_read(call, order.address, bytes, order.size);
	if (err)
		return err;
	AUTO_STRINGS struct strings said = {0};
	MESSAGES_TO(&said);
	AUTO_MESSAGE Trapbox__PolicyChange *change = trapbox__policy_change__unpack(NULL, order.size, bytes);
	err = change && !change->policy->base.n_unknown_fields
		      ? update(&child->sandbox, change, order.only_checks)
		      : report_error("the update is malformed");
	if (!err && !order.only_checks && child->server && change_names(change, "idle-timeout"))
		control_set_idle_timeout(child->server, change->policy);
	if (!err || !said.count)
		return err;
	memset(order.refusal, 0, sizeof(order.refusal));
	memcpy(order.refusal, said.items[0], strnlen(said.items[0], sizeof(order.refusal) - 1));
	return guest_write(call, call->args[4], &order, sizeof(order)) ?: err;
}
