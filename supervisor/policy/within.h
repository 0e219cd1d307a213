/*
 * Whether one policy grants no more than another. It may object to a policy that is
 * in fact within the ceiling, and passes one that is not only in the cases that docs/reference/policy.md
 * names. Each objection is a line added to `excess`.
 */
#pragma once

#include "emulation/net/outside/rules.h"
#include "supervisor/view/view.h"

/* Both policies are effective ones. An error, which is reported, means that one of them cannot be planned. */
int policy_find_excess(const Trapbox__Policy *policy, const Trapbox__Policy *ceiling, struct strings *excess);

/* within_files.c */
void view_find_excess(const struct view *view, const struct view *ceiling, struct strings *excess);
/* within_network.c: allow-net, deny-net and add-host. */
void network_find_excess(const Trapbox__Policy *policy, const Trapbox__Policy *ceiling,
			 struct strings *excess);
/* within_http.c: secret, allow-http and deny-http. The hosts that those allow are in each allow-net by now.
 */
void http_find_excess(const Trapbox__Policy *policy, const Trapbox__Policy *ceiling, struct strings *excess);
/* Whether the policy, as it is, lets any request reach the host of that --allow-http rule. */
bool http_rule_is_missed(const Trapbox__Policy *policy, const char *rule);
