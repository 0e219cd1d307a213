#include "supervisor/policy/network_options.h"

#include "base/message.h"
#include "emulation/net/interfaces.h"
#include "emulation/net/network.h"
#include "supervisor/control/socket.h"
#include "supervisor/policy/http_options.h"
#include "vfs/core/mount.h"
#include "vfs/fs/overlay/overlay.h"

const char *check_net_rule(const char *text)
{
	return net_rule_parse(text, &(struct net_rule){0});
}

const char *check_pinned_name(const char *text)
{
	return pinned_name_parse(text, &(struct pinned_name){0});
}

static const char *parse_name_server(const char *text, struct endpoint *server)
{
	AUTO_FREE char *copy = xstrdup(text);
	char *host, *port;
	server->port = DNS_PORT;
	bool is_good = split_host_and_port(copy, &host, &port) && ip_parse(host, &server->ip) &&
		       (!port || port_parse(port, &server->port));
	return is_good ? NULL : "expected IP[:PORT]";
}

const char *check_name_server(const char *text)
{
	return parse_name_server(text, &(struct endpoint){0});
}

static bool parse_host_port(const char *text, struct port_mapping *mapping)
{
	mapping->is_picked = streq(text, "0");
	return mapping->is_picked || port_parse(text, &mapping->host.port);
}

const char *published_port_parse(const char *text, struct port_mapping *mapping)
{
	static const char expected[] = "expected [IP:]HOSTPORT:GUESTPORT, with ports from 1 to 65535, or 0 "
				       "for a free port of the host";
	AUTO_FREE char *copy = xstrdup(text);
	char *colon = strrchr(copy, ':'), *address, *port;
	*mapping = (struct port_mapping){.host.ip = ipv4_loopback};
	if (!colon || !port_parse(colon + 1, &mapping->guest_port))
		return expected;
	*colon = '\0';
	if (parse_host_port(copy, mapping))
		return NULL;
	bool is_good = split_host_and_port(copy, &address, &port) && port &&
		       ip_parse(address, &mapping->host.ip) && parse_host_port(port, mapping);
	return is_good ? NULL : expected;
}

const char *check_published_port(const char *text)
{
	return published_port_parse(text, &(struct port_mapping){0});
}

void published_port_announce(struct port_mapping mapping)
{
	if (mapping.is_picked)
		notice("port %u is published at %s", mapping.guest_port, endpoint_text(mapping.host).text);
}

/* A kept sandbox's policy has not been through the checks. */
static int report_value(const char *option, const char *text, const char *problem)
{
	return problem ? report_error("--%s %s: %s", option, text, problem) : 0;
}

static const char *add_rule(const char *text, bool allows, struct net_rules *rules)
{
	struct net_rule rule, parts[2];
	const char *problem = net_rule_parse(text, &rule);
	size_t count = problem ? 0 : net_rule_parts(&rule, parts);
	if (allows && count > 1 && !rule.port)
		return "name the port of this machine that the sandbox may reach, as in localhost:5432";
	for (size_t i = 0; i < count; i++)
		if (allows)
			APPEND(rules->allowed, rules->allowed_count) = parts[i];
		else
			APPEND(rules->denied, rules->denied_count) = parts[i];
	return problem;
}

int network_read_rules(const Trapbox__Policy *policy, struct net_rules *rules)
{
	int err = policy_check_http(policy);
	for (size_t i = 0; i < policy->n_allow_net && !err; i++)
		err = report_value("allow-net", policy->allow_net[i],
				   add_rule(policy->allow_net[i], true, rules));
	AUTO_STRINGS struct strings implied = {0};
	if (!err)
		policy_list_http_hosts(policy, &implied);
	for (size_t i = 0; i < implied.count; i++)
		add_rule(implied.items[i], true, rules);
	for (size_t i = 0; i < policy->n_deny_net && !err; i++)
		err = report_value("deny-net", policy->deny_net[i],
				   add_rule(policy->deny_net[i], false, rules));
	for (size_t i = 0; i < policy->n_add_host && !err; i++)
		err = report_value(
			"add-host", policy->add_host[i],
			pinned_name_parse(policy->add_host[i], &APPEND(rules->pins, rules->pin_count)));
	return err;
}

static int read_proxy(struct proxy *proxy)
{
	const char *problem = proxy_from_environment(proxy);
	/* The value is left out, since it may hold a password. */
	return problem ? report_error("HTTPS_PROXY: %s", problem) : 0;
}

/* With no port, a rule for loopback serves only the names that lead there. */
static void warn_of_idle_rule(const struct net_rules *rules)
{
	bool has_names = rules->pin_count, has_bare_loopback = false;
	for (size_t i = 0; i < rules->allowed_count; i++) {
		const struct net_rule *rule = &rules->allowed[i];
		has_names |= rule->kind != RULE_RANGE;
		has_bare_loopback |=
			rule->kind == RULE_RANGE && !rule->port && ip_is_loopback(rule->range.first);
	}
	if (has_bare_loopback && !has_names)
		notice("loopback is the sandbox's own; to reach a port of this machine, give --allow-net "
		       "localhost:PORT");
}

int network_read_egress(const Trapbox__Policy *policy, struct egress_config *config)
{
	if (policy->has_net_rate && policy->net_rate != POLICY_UNLIMITED)
		config->rate = policy->net_rate;
	int err = network_read_rules(policy, &config->rules);
	if (!err && policy->dns)
		err = report_value("dns", policy->dns, parse_name_server(policy->dns, &config->resolver));
	return err ?: policy_may_go_out(policy) ? read_proxy(&config->proxy) : 0;
}

static int configure_egress(struct sandbox *sandbox, const Trapbox__Policy *policy)
{
	if (!policy_may_go_out(policy) && !policy->n_deny_net)
		return 0;
	CLEANUP(egress_config_free) struct egress_config config = {0};
	int err = network_read_egress(policy, &config);
	if (!err && !policy->quiet)
		warn_of_idle_rule(&config.rules);
	if (!err)
		network_set_egress(sandbox, &config);
	return err;
}

int network_open_port(const char *text)
{
	struct port_mapping mapping;
	const int err = report_value("publish", text, published_port_parse(text, &mapping));
	const int fd = err ?: listen_on_host(mapping.host);
	return fd >= 0 || err ? fd : report_errno(fd, "--publish %s", text);
}

int network_plan_ports(const struct sandbox *sandbox, const Trapbox__Policy *policy, struct port_plan *plan)
{
	for (size_t i = 0; i < policy->n_publish; i++) {
		struct port_mapping mapping;
		const int err = report_value("publish", policy->publish[i],
					     published_port_parse(policy->publish[i], &mapping));
		if (err)
			return err;
		port_plan_add(plan, sandbox, mapping);
	}
	return 0;
}

static int publish(struct sandbox *sandbox, const Trapbox__Policy *policy)
{
	CLEANUP(port_plan_free) struct port_plan plan = {0};
	int err = network_plan_ports(sandbox, policy, &plan);
	for (size_t i = 0; !err && i < plan.count; i++) {
		plan.ports[i].listener = network_open_port(policy->publish[i]);
		err = MIN(plan.ports[i].listener, 0);
	}
	if (!err)
		port_plan_carry_out(&plan, sandbox);
	return err;
}

void network_announce_ports(const struct sandbox *sandbox)
{
	AUTO_FREE struct port_mapping *mappings = NULL;
	const size_t count = published_ports_list(sandbox, &mappings);
	for (size_t i = 0; i < count; i++)
		published_port_announce(mappings[i]);
}

/*
 * The socket is fixed now. If its path were looked up later, a guest that can write there could redirect it.
 */
static int allow_socket(struct sandbox *sandbox, const Trapbox__Mount *paths, struct store *filler)
{
	struct stat st;
	AUTO_CLOSE int handle = or_errno(open(paths->host, O_PATH | O_CLOEXEC));
	int err = handle < 0 ? handle : or_errno(fstat(handle, &st));
	if (!err && !S_ISSOCK(st.st_mode))
		return report_error("--allow-socket %s: not a socket", paths->host);
	if (!err && is_control_socket(handle))
		return report_error("--allow-socket %s: it controls a sandbox, so no guest may have it",
				    paths->host);
	if (!err)
		err = mount_attach(host_socket_mount(sandbox, take_fd(&handle)), paths->guest, filler,
				   sandbox->uid, sandbox->gid);
	return err ? report_errno(err, "--allow-socket %s", paths->host) : 0;
}

int network_configure(struct sandbox *sandbox, const Trapbox__Policy *policy, struct store *filler)
{
	int err = configure_egress(sandbox, policy) ?: publish(sandbox, policy);
	for (size_t i = 0; i < policy->n_allow_socket && !err; i++)
		err = allow_socket(sandbox, policy->allow_socket[i], filler);
	return err;
}
