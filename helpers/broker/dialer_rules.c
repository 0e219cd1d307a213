#include <sys/socket.h>

#include "emulation/net/outside/egress.h"
#include "helpers/broker/dialer.h"

/* Several times what the supervisor keeps, since it may have several sandboxes and older answers. */
#define MAX_ANSWERS (4 * MAX_NAMES)
#define ADDRESSES_OF_ANSWER (2 * MAX_ADDRESSES_OF_NAME)

struct answer {
	struct ip addresses[ADDRESSES_OF_ANSWER]; /* a ring */
	size_t count;
	UT_hash_handle hh;
	char name[];
};

static struct answer *find_answer(const struct dialer *dialer, const char *name)
{
	struct answer *answer;
	HASH_FIND_STR(dialer->answers, name, answer);
	return answer;
}

static bool has_address(const struct answer *answer, struct ip ip)
{
	for (size_t i = 0; answer && i < MIN(answer->count, ADDRESSES_OF_ANSWER); i++)
		if (ip_equal(answer->addresses[i], ip))
			return true;
	return false;
}

void dialer_note_answer(struct dialer *dialer, const char *name, const struct ip *addresses, size_t count)
{
	struct answer *answer = find_answer(dialer, name);
	struct answer *oldest = answer ?: HASH_COUNT(dialer->answers) == MAX_ANSWERS ? dialer->answers : NULL;
	if (oldest)
		HASH_DEL(dialer->answers, oldest);
	if (!answer) {
		free(oldest);
		answer = xalloc(sizeof(*answer) + strlen(name) + 1);
		memcpy(answer->name, name, strlen(name));
	}
	HASH_ADD_STR(dialer->answers, name, answer);
	for (size_t i = 0; i < count; i++)
		if (!has_address(answer, addresses[i]))
			answer->addresses[answer->count++ % ADDRESSES_OF_ANSWER] = addresses[i];
}

void dialer_forget_answers(struct dialer *dialer)
{
	HASH_FREE_ALL(dialer->answers, free);
}

/* Each comes before the supervisor hears of it. */
static void take_grants(const struct dialer *dialer)
{
	struct net_rules *rules = &dialer->network->egress.rules;
	struct net_rule rule;
	while (dialer->grants >= 0 &&
	       recv(dialer->grants, &rule, sizeof(rule), MSG_DONTWAIT) == sizeof(rule)) {
		APPEND(rules->allowed, rules->allowed_count) = rule;
		dialer->network->egress.granted_count++;
	}
}

static bool leads_to(const struct dialer *dialer, const char *name, struct ip ip)
{
	return rules_pin_name_to(&dialer->network->egress.rules, name, &ip) ||
	       has_address(find_answer(dialer, name), ip);
}

static bool allows_directly(const struct dialer *dialer, const char *name, struct endpoint endpoint)
{
	return (!name || leads_to(dialer, name, endpoint.ip)) &&
	       egress_allows_address(dialer->network, name, endpoint);
}

/* A name that the host cannot resolve is left to the proxy. */
static bool allows_tunnel(const struct dialer *dialer, const char *name, const struct dialer_request *request)
{
	const struct egress_config *config = &dialer->network->egress;
	if (!config->proxy.port ||
	    !(*config->proxy.name.text ? leads_to(dialer, config->proxy.name.text, request->proxy)
				       : ip_equal(config->proxy.ip, request->proxy)))
		return false;
	/* The proxy's own loopback is not what a rule means. */
	if (!name)
		return !ip_is_loopback(request->endpoint.ip) &&
		       allows_directly(dialer, NULL, request->endpoint);
	const struct answer *answer = find_answer(dialer, name);
	bool has_allowed_address = answer && !answer->count;
	for (size_t i = 0; answer && i < MIN(answer->count, ADDRESSES_OF_ANSWER); i++)
		has_allowed_address |= egress_allows_address(
			dialer->network, name,
			(struct endpoint){answer->addresses[i], request->endpoint.port});
	return has_allowed_address && rules_allow_name(&config->rules, name, request->endpoint.port);
}

static bool allows(const struct dialer *dialer, const char *name, const struct dialer_request *request)
{
	const struct egress_config *config = &dialer->network->egress;
	switch (request->order) {
	case DIALER_LOOK_UP_IPV4:
	case DIALER_LOOK_UP_IPV6:
		return name &&
		       (rules_allow_lookup(&config->rules, name) || streq(name, config->proxy.name.text));
	case DIALER_CONNECT:
	case DIALER_OPEN_FLOW:
		return allows_directly(dialer, name, request->endpoint);
	case DIALER_TUNNEL:
		return allows_tunnel(dialer, name, request);
	default:
		return false;
	}
}

int dialer_check(struct dialer *dialer, const struct dialer_request *request)
{
	const char *name = request->name.text;
	struct host_name parsed;
	if (!memchr(name, '\0', sizeof(request->name)) ||
	    (*name && !(host_name_parse(name, &parsed) && streq(name, parsed.text))))
		return -EINVAL;
	take_grants(dialer);
	return allows(dialer, *name ? name : NULL, request) ? 0 : -EACCES;
}
