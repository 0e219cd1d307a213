#include "helpers/broker/dialer.h"

#include <poll.h>

#include "emulation/net/outside/new_rules.h"
#include "helpers/broker/resolver.h"
#include "helpers/broker/rule_mail.h"

#define MAX_PROXY_RESPONSE 8192
#define MAX_DATAGRAMS_AT_ONCE 64

/* One request, for as long as the supervisor keeps its end of `line` open. */
struct errand {
	struct dialer *dialer;
	struct dialer_request request;
	struct io_op line, outside;
	struct buffer response; /* the proxy's */
	struct errand *prev, *next;
};

/* For the new process, which starts as a copy of us. */
static const struct broker_policy *starting;

static void finish(struct errand *errand)
{
	struct reactor *reactor = errand->dialer->network->reactor;
	reactor_cancel(reactor, &errand->line);
	reactor_cancel(reactor, &errand->outside);
	close_fd(&errand->outside.fd);
	close_fd(&errand->line.fd);
	buffer_free(&errand->response);
	DL_DELETE(errand->dialer->errands, errand);
	free(errand);
}

static void await(const struct errand *errand, struct io_op *op, unsigned events,
		  void (*done)(struct io_op *, int))
{
	*op = (struct io_op){IO_POLL, op->fd, .events = events, .done = done};
	reactor_start(errand->dialer->network->reactor, op);
}

static void on_resolution(void *context, const struct resolution *resolution)
{
	struct errand *errand = context;
	dialer_note_answer(errand->dialer, errand->request.name.text, resolution->addresses,
			   resolution->count);
	send(errand->line.fd, resolution, sizeof(*resolution), MSG_NOSIGNAL);
	finish(errand);
}

static void tell(const struct errand *errand, int news)
{
	send_fds(errand->line.fd, (struct iovec){&news, sizeof(news)}, &errand->outside.fd, !news);
}

/* Only a socket that has connected is given away: any other could be made to listen. */
static void conclude(struct errand *errand, int err)
{
	tell(errand, err);
	finish(errand);
}

static bool ends_head(const struct buffer *text)
{
	const char *end = buffer_text(text) + text->length;
	return text->length >= 3 && (streq(end - 3, "\n\r\n") || streq(end - 2, "\n\n"));
}

/* A byte at a time: what follows the head is the server's, which may speak first. */
static int read_response(struct errand *errand)
{
	while (!ends_head(&errand->response)) {
		char byte;
		int count = or_errno(recv(errand->outside.fd, &byte, 1, 0));
		if (count <= 0 || errand->response.length == MAX_PROXY_RESPONSE)
			return count < 0 ? count : -EPROTO;
		buffer_add(&errand->response, &byte, 1);
	}
	return proxy_read_response(errand->response.data);
}

static void on_response(struct io_op *op, int events)
{
	struct errand *errand = CONTAINER_OF(op, struct errand, outside);
	const int err = events < 0 ? events : read_response(errand);
	if (err == -EAGAIN)
		await(errand, op, POLLIN, on_response);
	else
		conclude(errand, err);
}

static int ask_proxy(struct errand *errand)
{
	const char *name = errand->request.name.text;
	AUTO_BUFFER struct buffer request = {0};
	proxy_write_request(&errand->dialer->network->egress.proxy, *name ? name : NULL,
			    errand->request.endpoint, &request);
	if (send(errand->outside.fd, request.data, request.length, MSG_NOSIGNAL) != (ssize_t)request.length)
		return -ECONNREFUSED;
	tell(errand, DIALER_HAS_REACHED_PROXY);
	await(errand, &errand->outside, POLLIN, on_response);
	return 0;
}

static void on_connected(struct io_op *op, int events)
{
	struct errand *errand = CONTAINER_OF(op, struct errand, outside);
	const bool is_tunnel = errand->request.order == DIALER_TUNNEL;
	int error = 0;
	getsockopt(op->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
	const int err = MIN(events, 0) ?: -error ?: is_tunnel ? ask_proxy(errand) : 0;
	if (err || !is_tunnel)
		conclude(errand, err);
}

static void on_cancelled(struct io_op *op, int events UNUSED)
{
	finish(CONTAINER_OF(op, struct errand, line));
}

/* What does not fit is dropped, as on a network. */
static void on_datagrams_in(struct io_op *op, int events UNUSED)
{
	struct errand *errand = CONTAINER_OF(op, struct errand, outside);
	uint8_t *message = network_scratch(FOR_RECEIVING);
	for (int i = 0, size = 0; i < MAX_DATAGRAMS_AT_ONCE && size >= 0; i++) {
		size = or_errno(recv(op->fd, message + sizeof(int), NETWORK_SCRATCH_SIZE - sizeof(int), 0));
		memcpy(message, &(int){MIN(size, 0)}, sizeof(int));
		if (size != -EAGAIN)
			send(errand->line.fd, message, sizeof(int) + MAX(size, 0), MSG_NOSIGNAL);
	}
	await(errand, op, POLLIN, on_datagrams_in);
}

/* False once the supervisor has closed the line, and all that it had sent has gone out. */
static bool send_datagrams(const struct errand *errand)
{
	uint8_t *message = network_scratch(FOR_SENDING);
	for (int i = 0; i < MAX_DATAGRAMS_AT_ONCE; i++) {
		const int size = or_errno(recv(errand->line.fd, message, NETWORK_SCRATCH_SIZE, 0));
		if (size == -ECONNRESET)
			continue;
		if (size < (int)sizeof(int))
			return size == -EAGAIN;
		if (send(errand->outside.fd, message + sizeof(int), size - sizeof(int), 0) < 0 &&
		    errno != EAGAIN)
			tell(errand, or_errno(-1));
	}
	return true;
}

static void on_datagrams_out(struct io_op *op, int events UNUSED)
{
	struct errand *errand = CONTAINER_OF(op, struct errand, line);
	if (send_datagrams(errand))
		await(errand, op, POLLIN, on_datagrams_out);
	else
		finish(errand);
}

static int connect_to(int type, struct endpoint endpoint)
{
	const struct socket_address address = address_from_endpoint(endpoint, AF_UNSPEC);
	AUTO_CLOSE int fd = or_errno(socket(address.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	if (fd < 0)
		return fd == -EAFNOSUPPORT ? -ENETUNREACH : fd == -EMFILE ? -ENFILE : fd;
	const int err = or_errno(connect(fd, &address.any, address.length));
	return err && err != -EINPROGRESS ? err : take_fd(&fd);
}

static int begin(struct errand *errand)
{
	struct dialer *dialer = errand->dialer;
	const struct dialer_request *request = &errand->request;
	if (request->order == DIALER_LOOK_UP_IPV4 || request->order == DIALER_LOOK_UP_IPV6) {
		dialer->resolver = dialer->resolver ?: resolver_new(dialer->network);
		resolver_ask(dialer->resolver, request->name.text,
			     request->order == DIALER_LOOK_UP_IPV4 ? AF_INET : AF_INET6, on_resolution,
			     errand);
		return 0;
	}
	const bool is_flow = request->order == DIALER_OPEN_FLOW;
	const int fd =
		connect_to(is_flow ? SOCK_DGRAM : SOCK_STREAM,
			   request->order == DIALER_TUNNEL
				   ? (struct endpoint){request->proxy, dialer->network->egress.proxy.port}
				   : request->endpoint);
	if (fd < 0) {
		finish(errand);
		return fd;
	}
	errand->outside.fd = fd;
	await(errand, &errand->outside, is_flow ? POLLIN : POLLOUT, is_flow ? on_datagrams_in : on_connected);
	await(errand, &errand->line, POLLIN, is_flow ? on_datagrams_out : on_cancelled);
	return 0;
}

static int start_errand(struct dialer *dialer, const struct dialer_request *request)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends))
		return -ENFILE;
	AUTO_CLOSE int theirs = ends[1];
	struct errand *errand = NEW(struct errand);
	*errand = (struct errand){dialer, *request, .line.fd = ends[0], .outside.fd = -1};
	DL_APPEND(dialer->errands, errand);
	return begin(errand) ?: take_fd(&theirs);
}

/* They are sent before the supervisor hears of them. False if they are lost, since the old ones must not
 * stay. */
static bool take_new_rules(struct dialer *dialer)
{
	CLEANUP(egress_config_free) struct egress_config config = {0};
	close_fd(&dialer->spare_fd);
	const int err = rule_mail_receive(dialer->rule_mail, &config);
	dialer->spare_fd = dup(dialer->rule_mail);
	if (err == -EPIPE)
		close_fd(&dialer->rule_mail);
	if (err)
		return err == -EAGAIN || err == -EPIPE;
	/* The supervisor has the same variables, and has refused the update if they are bad. */
	if ((config.rules.allowed_count || dialer->network->egress.proxy.port) &&
	    proxy_from_environment(&config.proxy))
		return false;
	egress_replace(&dialer->network->egress, &config);
	struct errand *errand, *next;
	/* Only a lookup has no socket, and its question has left already. */
	DL_FOREACH_SAFE(dialer->errands, errand, next)
		if (errand->outside.fd >= 0 && dialer_check(dialer, &errand->request))
			conclude(errand, -EACCES);
	return true;
}

static bool serve_one(struct dialer *dialer, int socket)
{
	struct dialer_request request;
	if (recv(socket, &request, sizeof(request), MSG_TRUNC) != sizeof(request))
		return false;
	const int line = dialer_check(dialer, &request) ?: start_errand(dialer, &request);
	return helper_answer(socket, MIN(line, 0), line) == 0;
}

static void keep_only_own_descriptors(const struct dialer *dialer, int socket)
{
	int kept[3] = {socket};
	size_t count = 1;
	if (dialer->grants >= 0)
		kept[count++] = dialer->grants;
	if (dialer->rule_mail >= 0)
		kept[count++] = dialer->rule_mail;
	close_all_but(kept, count);
}

static void serve(int socket)
{
	struct reactor reactor = REACTOR_INIT;
	struct dialer dialer = {
		.network = starting->network, .grants = starting->grants, .rule_mail = starting->rule_mail};
	dialer.network->reactor = &reactor;
	keep_only_own_descriptors(&dialer, socket);
	dialer.spare_fd = dialer.rule_mail < 0 ? -1 : dup(dialer.rule_mail);
	helper_drop_capabilities();
	for (bool goes_on = starting->confine_dialer() == 0; goes_on;) {
		struct pollfd fds[] = {
			{socket, POLLIN, 0}, {reactor.fd, POLLIN, 0}, {dialer.rule_mail, POLLIN, 0}};
		if (poll(fds, ARRAY_SIZE(fds), reactor_timeout(&reactor)) < 0 && errno != EINTR)
			return;
		if (fds[2].revents && !take_new_rules(&dialer))
			return;
		goes_on = !fds[0].revents || serve_one(&dialer, socket);
		reactor_dispatch(&reactor, fds[1].revents);
	}
	const struct errand *errand;
	DL_FOREACH(dialer.errands, errand)
		while (errand->request.order == DIALER_OPEN_FLOW &&
		       poll(&(struct pollfd){errand->line.fd, POLLIN, 0}, 1, 0) > 0 && send_datagrams(errand))
			;
}

int dialer_fork(struct helper *helper, const struct broker_policy *policy)
{
	starting = policy;
	return helper_fork(helper, "trapbox-dialer", serve);
}
