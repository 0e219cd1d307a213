#include "supervisor/gateway/gateway.h"

#include "base/message.h"
#include "emulation/core/events.h"
#include "emulation/net/outside/sites.h"
#include "supervisor/gateway/secrets.h"
#include "supervisor/gateway/state.h"
#include "supervisor/policy/http_options.h"
#include "vfs/core/cache_ops.h"

/* From before the first sandbox exists. */
static struct strings first_stand_ins;
static struct buffer host_roots;

int gateway_start(const Trapbox__Policy *policy)
{
	const int err = secrets_make_stand_ins(policy, &first_stand_ins) ?: gateway_process_start();
	secrets_wipe(policy);
	trust_read_host_roots(&host_roots);
	return err;
}

void gateway_stop(void)
{
	gateway_process_stop();
	strings_free(&first_stand_ins);
	buffer_free(&host_roots);
}

static void list_sites(const Trapbox__Policy *policy, struct network *network)
{
	struct site *sites = NULL;
	size_t count = 0;
	for (size_t i = 0; i < policy->n_secret; i++)
		APPEND(sites, count) = (struct site){secret_rule_of(policy->secret[i]).site, SITE_OF_SECRET};
	for (size_t i = 0; i < policy->n_allow_http; i++)
		APPEND(sites, count) =
			(struct site){http_rule_of(policy->allow_http[i]).site, SITE_OF_ALLOW_RULE};
	for (size_t i = 0; i < policy->n_deny_http; i++)
		APPEND(sites, count) =
			(struct site){http_rule_of(policy->deny_http[i]).site, SITE_OF_DENY_RULE};
	sites_set(network, sites, count);
	network->sites->hand_over = traffic_hand_over;
}

static bool has_secret(const struct gateway_client *client, const struct secret_rule *wanted)
{
	for (size_t i = 0; i < client->secrets.count; i++) {
		const struct secret_rule own = secret_rule_of(client->secrets.items[i]);
		if (streq(own.name, wanted->name) && net_rule_covers(&own.site, &wanted->site))
			return true;
	}
	return false;
}

static const struct secret_value *find_value(const struct secret_value *values, size_t count,
					     const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (streq(values[i].name, name))
			return &values[i];
	return NULL;
}

/* A child has no values of its own, only its parent's stand-ins. */
static int choose_stand_ins(const struct gateway_client *client, const Trapbox__Policy *policy,
			    const struct secret_value *values, size_t count, struct strings *stand_ins)
{
	const struct sandbox *parent = client->sandbox->parent;
	const struct gateway_client *holder = parent ? gateway_client_of(parent) : client;
	for (size_t i = 0; i < policy->n_secret; i++) {
		const struct secret_rule secret = secret_rule_of(policy->secret[i]);
		if (parent && !has_secret(holder, &secret))
			return report_error("--secret %s: more than the sandbox around this one has",
					    policy->secret[i]);
		const char *known = stand_in_find(&holder->stand_ins, secret.name);
		const struct secret_value *value = find_value(values, count, secret.name);
		struct stat st = {0};
		if (!known && !value)
			return report_unset_secret(policy->secret[i]);
		if (!known && (fstat(value->fd, &st) || st.st_size > MAX_SECRET_BYTES))
			return report_error("--secret %s: it needs a value of at most %d bytes",
					    policy->secret[i], MAX_SECRET_BYTES);
		AUTO_FREE char *stand_in = known ? xstrdup(known) : secret_stand_in(st.st_size);
		if (!stand_in_find(stand_ins, secret.name))
			strings_add_owned(stand_ins, xprintf("%s=%s", secret.name, stand_in));
	}
	return 0;
}

static int write_rules(const struct sandbox *sandbox, const Trapbox__Policy *policy,
		       const struct strings *stand_ins, struct buffer *text)
{
	for (size_t i = 0; i < policy->n_allow_http; i++)
		buffer_printf(text, "allow %s\n", policy->allow_http[i]);
	for (size_t i = 0; i < policy->n_deny_http; i++)
		buffer_printf(text, "deny %s\n", policy->deny_http[i]);
	for (size_t i = 0; !sandbox->parent && i < policy->n_secret; i++)
		buffer_printf(text, "secret %s %s\n", policy->secret[i],
			      stand_in_find(stand_ins, secret_rule_of(policy->secret[i]).name));
	if (text->length > MAX_GATEWAY_TEXT)
		return report_error("the secrets and HTTP rules can come to at most %d KiB",
				    MAX_GATEWAY_TEXT >> 10);
	return 0;
}

static int send_rules(struct gateway_client *client, const Trapbox__Policy *policy,
		      const struct strings *stand_ins)
{
	const struct sandbox *sandbox = client->sandbox;
	AUTO_BUFFER struct buffer text = {0};
	if (write_rules(sandbox, policy, stand_ins, &text))
		return -EINVAL;
	/* A client of a long-lived sandbox may begin to watch its events at any time. */
	const struct gateway_order order = {GATEWAY_RULES, number_at_gateway(sandbox),
					    number_at_gateway(sandbox->parent),
					    .asks = events_can_ask(sandbox),
					    .reports_all = events_wanted(sandbox) || client->is_long_lived};
	AUTO_BUFFER struct buffer answer = {0};
	const int err = gateway_send(order, buffer_text(&text), NULL, 0) ?: gateway_await_answer(&answer);
	if (err)
		return report_error("%s", err == -EINVAL ? buffer_text(&answer) : "the gateway has died");
	free(client->authority);
	client->authority = buffer_take(&answer);
	return 0;
}

static void replace_variables(struct gateway_client *client, struct strings *stand_ins)
{
	struct strings *environment = &client->view->environment, kept = {0};
	for (size_t i = 0; i < environment->count; i++)
		if (!strings_contain(&client->stand_ins, environment->items[i]))
			strings_add(&kept, environment->items[i]);
	for (size_t i = 0; i < stand_ins->count; i++)
		environment_assign(&kept, xstrdup(stand_ins->items[i]));
	strings_free(environment);
	*environment = kept;
	strings_free(&client->stand_ins);
	client->stand_ins = *stand_ins;
	*stand_ins = (struct strings){0};
}

static int supply_trust(const struct gateway_client *client)
{
	AUTO_BUFFER struct buffer authorities = {0};
	FOR_SELF_AND_ANCESTORS(sandbox, client->sandbox)
		buffer_add_text(&authorities, gateway_client_of(sandbox)->authority ?: "");
	return trust_supply(&client->trust, &client->sandbox->vfs, buffer_text(&authorities),
			    &client->stand_ins);
}

static int check_without_gateway(const Trapbox__Policy *policy)
{
	if (!policy_needs_gateway(policy))
		return 0;
	return report_error("secrets and HTTP rules need the gateway, which runs only if the outermost "
			    "sandbox has one of them");
}

int gateway_check(struct sandbox *sandbox, const Trapbox__Policy *policy, const struct secret_value *values,
		  size_t count)
{
	if (!gateway_client_of(sandbox) && sandbox->parent)
		return check_without_gateway(policy);
	const struct gateway_client *client =
		gateway_client_of(sandbox) ?: &(struct gateway_client){.sandbox = sandbox};
	if (gateway_process_has_gone())
		return report_error("the gateway has died");
	AUTO_STRINGS struct strings stand_ins = {0};
	AUTO_BUFFER struct buffer text = {0};
	return policy_check_http(policy) ?: choose_stand_ins(client, policy, values, count, &stand_ins) ?: write_rules(sandbox, policy, &stand_ins, &text);
}

void gateway_cut_disallowed(struct sandbox *sandbox)
{
	FOR_EACH_IN_TREE(member, sandbox)
		if (gateway_client_of(member))
			traffic_cut_disallowed(gateway_client_of(member));
}

int gateway_install(struct sandbox *sandbox, const Trapbox__Policy *policy, const struct secret_value *values,
		    size_t count)
{
	struct gateway_client *client = gateway_client_of(sandbox);
	if (!client)
		return check_without_gateway(policy);
	AUTO_STRINGS struct strings stand_ins = {0};
	int err = policy_check_http(policy) ?: choose_stand_ins(client, policy, values, count, &stand_ins);
	for (size_t i = 0; !err && !sandbox->parent && i < count; i++)
		gateway_send((struct gateway_order){GATEWAY_VALUE, .sandbox = number_at_gateway(sandbox)},
			     values[i].name, &values[i].fd, 1);
	err = err ?: send_rules(client, policy, &stand_ins);
	if (err)
		return err;
	list_sites(policy, network_of(sandbox));
	replace_variables(client, &stand_ins);
	strings_free(&client->secrets);
	for (size_t i = 0; i < policy->n_secret; i++)
		strings_add(&client->secrets, policy->secret[i]);
	FOR_EACH_IN_TREE(member, sandbox)
		if (gateway_client_of(member))
			err = supply_trust(gateway_client_of(member)) ?: err;
	return err;
}

static void take_first_secrets(struct gateway_client *client)
{
	client->stand_ins = first_stand_ins;
	first_stand_ins = (struct strings){0};
	for (size_t i = 0; i < client->stand_ins.count; i++) {
		AUTO_FREE char *name =
			xstrndup(client->stand_ins.items[i], strcspn(client->stand_ins.items[i], "="));
		gateway_send(
			(struct gateway_order){GATEWAY_VALUE, .sandbox = number_at_gateway(client->sandbox)},
			name, NULL, 0);
	}
}

int gateway_attach(struct sandbox *sandbox, struct view *view, struct store *scratch, bool is_long_lived)
{
	if (!gateway_process_was_started())
		return gateway_install(sandbox, view->policy, NULL, 0);
	struct gateway_client *client = STATE_SLOT(sandbox, gateway_part) = NEW(struct gateway_client);
	*client = (struct gateway_client){sandbox, view, .is_long_lived = is_long_lived};
	list_sites(&(Trapbox__Policy){0}, network_of(sandbox));
	if (!sandbox->parent) {
		traffic_listen(sandbox);
		take_first_secrets(client);
	}
	return trust_prepare(&client->trust, view, &sandbox->vfs, scratch, buffer_text(&host_roots))
		       ?: gateway_install(sandbox, view->policy, NULL, 0);
}

static void destroy_client(struct sandbox *sandbox)
{
	AUTO_FREE struct gateway_client *client = TAKE(STATE_SLOT(sandbox, gateway_part));
	if (!client)
		return;
	gateway_send((struct gateway_order){GATEWAY_FORGET, .sandbox = number_at_gateway(sandbox)}, "", NULL,
		     0);
	traffic_forget(client);
	trust_free(&client->trust);
	strings_free(&client->secrets);
	strings_free(&client->stand_ins);
	free(client->authority);
}

bool gateway_is_needed_for(const Trapbox__Policy *policy)
{
	return policy_needs_gateway(policy) && !gateway_process_was_started();
}

/* So that one which cannot start is found out before the guest's files are touched. */
static int probe(struct sandbox *sandbox)
{
	struct gateway_client client = {.sandbox = sandbox};
	const int err = send_rules(&client, &(Trapbox__Policy){0}, NULL);
	free(client.authority);
	return err;
}

int gateway_attach_late(struct sandbox *sandbox, struct view *view, struct store *scratch, int socket,
			int roots_fd)
{
	gateway_process_adopt(socket);
	read_to_end(roots_fd, &host_roots, INT_MAX);
	AUTO_STRINGS struct strings environment = {0};
	for (size_t i = 0; i < view->environment.count; i++)
		strings_add(&environment, view->environment.items[i]);
	const int err = probe(sandbox) ?: gateway_attach(sandbox, view, scratch, true);
	TELL_CACHE(&sandbox->vfs, empty, &sandbox->vfs);
	if (!err)
		return 0;
	destroy_client(sandbox);
	sites_destroy(network_of(sandbox));
	gateway_stop();
	strings_free(&view->environment);
	view->environment = environment;
	environment = (struct strings){0};
	return err;
}

struct part gateway_part = {.hooks.sandbox_destroy = destroy_client};
