#include "helpers/broker/resolver.h"

/* What replaces the calls below is not in c-ares 1.18. */
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <arpa/nameser.h>
#include <netdb.h>
#include <poll.h>

#define QUERY_TIMEOUT_MS 1500
#define QUERY_TRIES 3
/* Behind a proxy the host often has no resolver that answers, and the proxy can do without. */
#define QUERY_TIMEOUT_BEHIND_PROXY_MS 500
#define TICK_MS 50

/* Parts of c-ares that we never call refer to these. glibc's own would bring dlopen into a static binary. */
struct servent *getservbyname(UNUSED const char *name, UNUSED const char *proto)
{
	return NULL;
}

int getservbyname_r(UNUSED const char *name, UNUSED const char *proto, UNUSED struct servent *result_buf,
		    UNUSED char *buf, UNUSED size_t buflen, struct servent **result)
{
	*result = NULL;
	return ENOENT;
}

int getservbyport_r(UNUSED int port, UNUSED const char *proto, UNUSED struct servent *result_buf,
		    UNUSED char *buf, UNUSED size_t buflen, struct servent **result)
{
	*result = NULL;
	return ENOENT;
}

struct watch {
	struct io_op op;
	struct resolver *resolver;
	struct watch *next;
};

struct resolver {
	struct network *network;
	ares_channel channel; /* NULL if it could not be made */
	struct watch *watches;
	struct timer tick;
	unsigned open_queries;
};

struct query {
	struct resolver *resolver;
	int family;
	resolution_handler *done;
	void *context;
};

static void on_ready(struct io_op *op, int events)
{
	struct resolver *resolver = CONTAINER_OF(op, struct watch, op)->resolver;
	if (events < 0)
		return;
	int fd = op->fd;
	reactor_start(resolver->network->reactor, op); /* first, because c-ares may close the socket */
	ares_process_fd(resolver->channel, events & ~POLLOUT ? fd : ARES_SOCKET_BAD,
			events & POLLOUT ? fd : ARES_SOCKET_BAD);
}

static void on_socket_state(void *data, ares_socket_t fd, int readable, int writable)
{
	struct resolver *resolver = data;
	struct watch *watch;
	LL_SEARCH_SCALAR(resolver->watches, watch, op.fd, fd);
	if (watch) {
		reactor_cancel(resolver->network->reactor, &watch->op);
		LL_DELETE(resolver->watches, watch);
		free(watch);
	}
	if (!readable && !writable)
		return;
	watch = NEW(struct watch);
	watch->resolver = resolver;
	watch->op = (struct io_op){.kind = IO_POLL,
				   .fd = fd,
				   .events = (readable ? POLLIN : 0) | (writable ? POLLOUT : 0),
				   .done = on_ready};
	LL_PREPEND(resolver->watches, watch);
	reactor_start(resolver->network->reactor, &watch->op);
}

static void on_tick(struct timer *timer)
{
	struct resolver *resolver = CONTAINER_OF(timer, struct resolver, tick);
	ares_process_fd(resolver->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
	if (resolver->open_queries)
		timer_arm(resolver->network->reactor, timer, TICK_MS);
}

static int use_server(ares_channel channel, struct endpoint server)
{
	struct socket_address address = address_from_endpoint(server, AF_UNSPEC);
	struct ares_addr_port_node node = {
		.family = address.any.sa_family, .udp_port = server.port, .tcp_port = server.port};
	if (node.family == AF_INET)
		node.addr.addr4 = address.v4.sin_addr;
	else
		memcpy(&node.addr.addr6, server.ip.bytes, sizeof(server.ip));
	return ares_set_servers_ports(channel, &node);
}

struct resolver *resolver_new(struct network *network)
{
	const struct egress_config *config = &network->egress;
	struct resolver *resolver = NEW(struct resolver);
	resolver->network = network;
	resolver->tick.fire = on_tick;
	struct ares_options options = {
		.timeout = config->proxy.port ? QUERY_TIMEOUT_BEHIND_PROXY_MS : QUERY_TIMEOUT_MS,
		.tries = config->proxy.port ? 1 : QUERY_TRIES,
		.sock_state_cb = on_socket_state,
		.sock_state_cb_data = resolver,
	};
	if (ares_init_options(&resolver->channel, &options,
			      ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB) != ARES_SUCCESS)
		resolver->channel = NULL;
	else if (config->resolver.port && use_server(resolver->channel, config->resolver) != ARES_SUCCESS)
		ares_destroy(TAKE(resolver->channel));
	return resolver;
}

static struct ip ip_of(int family, const void *bytes)
{
	struct ip ip;
	if (family == AF_INET)
		return ip_from_v4(bytes);
	memcpy(ip.bytes, bytes, sizeof(ip));
	return ip;
}

static void on_answer(void *data, int status, UNUSED int timeouts, unsigned char *answer, int size)
{
	AUTO_FREE struct query *query = data;
	struct ares_addrttl v4[MAX_ADDRESSES_IN_ANSWER];
	struct ares_addr6ttl v6[MAX_ADDRESSES_IN_ANSWER];
	int count = MAX_ADDRESSES_IN_ANSWER;
	bool is_v4 = query->family == AF_INET;
	if (status == ARES_SUCCESS)
		status = is_v4 ? ares_parse_a_reply(answer, size, NULL, v4, &count)
			       : ares_parse_aaaa_reply(answer, size, NULL, v6, &count);
	struct resolution resolution = {
		.failed = status != ARES_SUCCESS && status != ARES_ENODATA && status != ARES_ENOTFOUND,
		.is_missing = status == ARES_ENOTFOUND,
		.count = status == ARES_SUCCESS ? count : 0,
		.ttl_seconds = UINT_MAX,
	};
	for (size_t i = 0; i < resolution.count; i++) {
		resolution.addresses[i] =
			ip_of(query->family, is_v4 ? (void *)&v4[i].ipaddr : &v6[i].ip6addr);
		resolution.ttl_seconds =
			MIN(resolution.ttl_seconds, (unsigned)(is_v4 ? v4[i].ttl : v6[i].ttl));
	}
	query->resolver->open_queries--;
	query->done(query->context, &resolution);
}

/* A name in the host's /etc/hosts has the addresses listed there and no others. */
static bool answer_from_hosts_file(struct resolver *resolver, const char *name, const struct query *query)
{
	static const int families[] = {AF_INET, AF_INET6};
	struct resolution resolution = {.ttl_seconds = UINT_MAX};
	bool is_listed = false;
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		struct hostent *host;
		if (ares_gethostbyname_file(resolver->channel, name, families[i], &host) != ARES_SUCCESS)
			continue;
		is_listed = true;
		for (char **next = host->h_addr_list;
		     families[i] == query->family && *next && resolution.count < MAX_ADDRESSES_IN_ANSWER;
		     next++)
			resolution.addresses[resolution.count++] = ip_of(query->family, *next);
		ares_free_hostent(host);
	}
	if (is_listed)
		query->done(query->context, &resolution);
	return is_listed;
}

void resolver_ask(struct resolver *resolver, const char *name, int family, resolution_handler *done,
		  void *context)
{
	if (!resolver->channel) {
		done(context, &(struct resolution){.failed = true});
		return;
	}
	AUTO_FREE struct query *query = NEW(struct query);
	*query = (struct query){resolver, family, done, context};
	if (!resolver->network->egress.resolver.port && answer_from_hosts_file(resolver, name, query))
		return;
	resolver->open_queries++;
	timer_arm(resolver->network->reactor, &resolver->tick, TICK_MS);
	ares_query(resolver->channel, name, ns_c_in, family == AF_INET ? ns_t_a : ns_t_aaaa, on_answer,
		   TAKE(query));
}
