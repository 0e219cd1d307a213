/* From the policy's network fields, and the host's proxy variables, to a sandbox's network. */
#pragma once

#include "emulation/core/sandbox.h"
#include "emulation/net/outside/publish.h"
#include "supervisor/policy/policy.h"
#include "vfs/store/store.h"

/* For the table of options: what is wrong with a value, or NULL. */
const char *check_net_rule(const char *text);
const char *check_pinned_name(const char *text);
const char *check_name_server(const char *text);
const char *check_published_port(const char *text);

/* Reports what is wrong. The rules are in the order of the policy's lists. */
int network_read_rules(const Trapbox__Policy *policy, struct net_rules *rules);
/* The same with all else that connections out go by. */
int network_read_egress(const Trapbox__Policy *policy, struct egress_config *config);
/* Call once the mounts are in place. Reports what fails. Sockets are mounted with folders from `filler`. */
int network_configure(struct sandbox *sandbox, const Trapbox__Policy *policy, struct store *filler);

const char *published_port_parse(const char *text, struct port_mapping *mapping);
/* These two report what fails. The plan has the policy's ports in their order, and no listeners yet. */
int network_plan_ports(const struct sandbox *sandbox, const Trapbox__Policy *policy, struct port_plan *plan);
int network_open_port(const char *text);
/* A line on stderr, if the host's port was picked. */
void published_port_announce(struct port_mapping mapping);
void network_announce_ports(const struct sandbox *sandbox);
