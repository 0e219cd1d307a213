/* The policy's secrets and HTTP rules, parsed. */
#pragma once

#include "helpers/gateway/rules.h"
#include "supervisor/policy/policy.h"

/* For the table of options: what is wrong with a value, or NULL. */
const char *check_secret(const char *text);
const char *check_http_rule(const char *text);
const char *check_http_denial(const char *text);
/* For a message: without its name, if that could be the key itself. */
struct short_text secret_shown(const char *text);
int report_unset_secret(const char *text);
/* Reports a host that has lost its last --allow-http rule but not its way in, unless all the rules have gone.
 */
int policy_check_no_host_opens(const Trapbox__Policy *before, const Trapbox__Policy *after);

static inline bool policy_needs_gateway(const Trapbox__Policy *policy)
{
	return policy->n_secret || policy->n_allow_http || policy->n_deny_http;
}

/* A secret and an --allow-http rule each allow their host, as --allow-net would. */
static inline bool policy_may_go_out(const Trapbox__Policy *policy)
{
	return policy->n_allow_net || policy->ask || policy->n_secret || policy->n_allow_http;
}

/* A kept sandbox's policy has not been through the checks. Reports what is wrong. */
int policy_check_http(const Trapbox__Policy *policy);
/* These take what has passed the checks. */
struct secret_rule secret_rule_of(const char *text);
struct http_rule http_rule_of(const char *text);
/* Adds the hosts that the secrets and the --allow-http rules allow, as rules of --allow-net. */
void policy_list_http_hosts(const Trapbox__Policy *policy, struct strings *rules);
/* A copy that has them in its allow-net. */
Trapbox__Policy *policy_with_http_hosts(const Trapbox__Policy *policy);
