/* One sandbox's HTTP rules and secrets, and what they and its ancestors' say of a request. */
#pragma once

#include "base/gateway.h"
#include "helpers/gateway/authority.h"
#include "helpers/gateway/target.h"

struct listed_rule {
	struct http_rule rule;
	char *text;
	bool denies;
};

struct secret {
	struct secret_rule rule;
	char *stand_in, *value;
};

struct ruleset {
	uint32_t sandbox;
	struct ruleset *parent; /* which outlives it */
	struct listed_rule *rules;
	size_t rule_count;
	struct secret *secrets;
	size_t secret_count;
	struct strings given; /* "NAME=VALUE", for the next ruleset_replace() */
	bool asks, reports_all;
	struct authority *authority;
	UT_hash_handle hh;
};

struct ruleset *ruleset_new(uint32_t sandbox, struct ruleset *parent);
void ruleset_free(struct ruleset *ruleset);
void ruleset_give_value(struct ruleset *ruleset, const char *name, const char *value);
/* Takes the text of GATEWAY_RULES. Returns NULL, or what is wrong, which the caller frees. */
char *ruleset_replace(struct ruleset *ruleset, const char *text);

struct judgement {
	enum gateway_outcome outcome;
	const char *rule; /* borrowed from the ruleset, or empty */
};

/* By this sandbox's own rules alone. */
struct judgement ruleset_judge(const struct ruleset *ruleset, const char *host, uint16_t port,
			       const char *method, const struct target *target);

/* These look at the ancestors too. */
bool ruleset_has_rule_for(const struct ruleset *ruleset, const char *host, uint16_t port);
bool ruleset_reports_all(const struct ruleset *ruleset);
bool ruleset_is_within(const struct ruleset *ruleset, const struct ruleset *outer);
/* NULL if none has named the host. */
struct authority *ruleset_authority_for(const struct ruleset *ruleset, const char *host);
