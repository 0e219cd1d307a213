#include "helpers/fetch/line.h"

#include <ares.h>
#include <openssl/err.h>
#include <poll.h>

#include "base/message.h"

#define CONNECT_SECONDS 10
#define QUIET_SECONDS 60
#define MAX_ADDRESSES 8
#define MAX_PROXY_RESPONSE 8192

struct addresses {
	struct ip items[MAX_ADDRESSES];
	size_t count;
	int status;
};

static int report_passing(int err, const char *who)
{
	report_errno(err == -EAGAIN || err == -EINPROGRESS ? -ETIMEDOUT : err, "%s", who);
	return -E_PASSING;
}

static void take_answer(void *context, int status, UNUSED int timeouts, struct ares_addrinfo *answer)
{
	struct addresses *addresses = context;
	addresses->status = status;
	for (const struct ares_addrinfo_node *node = answer ? answer->nodes : NULL;
	     node && addresses->count < MAX_ADDRESSES; node = node->ai_next)
		addresses->items[addresses->count++] = endpoint_from_address(node->ai_addr).ip;
	if (answer)
		ares_freeaddrinfo(answer);
}

/* A static libc cannot load the modules that its own resolver may need. */
static int resolve(const char *name, struct addresses *addresses)
{
	ares_channel channel;
	addresses->status = ares_init(&channel);
	if (addresses->status == ARES_SUCCESS) {
		ares_getaddrinfo(channel, name, NULL,
				 &(struct ares_addrinfo_hints){.ai_socktype = SOCK_STREAM}, take_answer,
				 addresses);
		for (int count = 1; count;) {
			fd_set readers = {0}, writers = {0};
			count = ares_fds(channel, &readers, &writers);
			if (count && select(count, &readers, &writers, NULL,
					    ares_timeout(channel, NULL, &(struct timeval){0})) >= 0)
				ares_process(channel, &readers, &writers);
		}
		ares_destroy(channel);
	}
	if (addresses->count)
		return 0;
	report_error("cannot look up %s: %s", name, ares_strerror(addresses->status));
	return addresses->status == ARES_ETIMEOUT ? -E_PASSING : -EHOSTUNREACH;
}

static void set_timeout(int fd, int option, time_t seconds)
{
	setsockopt(fd, SOL_SOCKET, option, &(struct timeval){seconds, 0}, sizeof(struct timeval));
}

static int dial(struct endpoint endpoint)
{
	const struct socket_address address = address_from_endpoint(endpoint, AF_UNSPEC);
	AUTO_CLOSE int fd = or_errno(socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
	set_timeout(fd, SO_SNDTIMEO, CONNECT_SECONDS);
	set_timeout(fd, SO_RCVTIMEO, QUIET_SECONDS);
	return fd < 0 ? fd : or_errno(connect(fd, &address.any, address.length)) ?: take_fd(&fd);
}

static int connect_to(struct line *line, const struct url *url, const char *role)
{
	struct addresses addresses = {.count = 1};
	if (!ip_parse(url->host, addresses.items))
		addresses = (struct addresses){{ipv4_loopback, ipv6_loopback},
					       .count = url_is_loopback(url) ? 2 : 0};
	int err = addresses.count ? 0 : resolve(url->host, &addresses);
	if (err)
		return err;
	for (size_t i = 0; i < addresses.count && line->fd < 0; i++) {
		line->fd = dial((struct endpoint){addresses.items[i], url->port});
		err = err ?: line->fd;
	}
	if (line->fd >= 0)
		return 0;
	AUTO_FREE char *who = xprintf("cannot connect to %s%s, port %u", role, url->host, url->port);
	return err == -EINPROGRESS ? report_passing(err, who) : report_errno(err, "%s", who);
}

/* A byte at a time, since what follows the head is the server's. */
static int open_tunnel(struct line *line, const struct proxy *proxy, const struct url *url, const char *name,
		       struct endpoint endpoint)
{
	struct short_text address = ip_text(proxy->ip);
	const struct url own = {.host = *proxy->name.text ? (char *)proxy->name.text : address.text,
				.port = proxy->port};
	AUTO_BUFFER struct buffer request = {0}, response = {0};
	proxy_write_request(proxy, name, endpoint, &request);
	int err = connect_to(line, &own, "the proxy ") ?: line_write(line, &own, &request);
	while (!err && !strstr(buffer_text(&response), "\r\n\r\n") &&
	       !strstr(buffer_text(&response), "\n\n")) {
		char byte;
		const int count = line_read(line, &own, &byte, 1);
		if (count <= 0 || response.length == MAX_PROXY_RESPONSE)
			return count < 0 ? count : report_passing(-EPROTO, "the proxy");
		buffer_add(&response, &byte, 1);
	}
	if (err || !proxy_read_response(buffer_text(&response)))
		return err;
	return report_error("the proxy does not lead to %s: %.*s", url->authority,
			    (int)MIN(strcspn(buffer_text(&response), "\r\n"), 100), buffer_text(&response));
}

static int shake_hands(struct line *line, struct line_settings *settings, const struct url *url)
{
	if (!settings->trust && (settings->trust = trust_new_client()))
		for (size_t i = 0; i < settings->trusted_folders.count; i++)
			trust_add_folder(settings->trust, settings->trusted_folders.items[i]);
	if (!settings->trust)
		return -EINVAL;
	ERR_clear_error();
	line->tls = SSL_new(settings->trust);
	if (line->tls && trust_expect_host(line->tls, url->host) && SSL_set_fd(line->tls, line->fd) &&
	    SSL_connect(line->tls) == 1)
		return 0;
	const long verdict = line->tls ? SSL_get_verify_result(line->tls) : X509_V_OK;
	const unsigned long problem = ERR_peek_error();
	if (verdict != X509_V_OK)
		return report_error("%s: its certificate is not trusted: %s. To trust another authority, set "
				    "SSL_CERT_FILE",
				    url->authority, X509_verify_cert_error_string(verdict));
	if (ERR_GET_LIB(problem) != ERR_LIB_SSL ||
	    ERR_GET_REASON(problem) == SSL_R_UNEXPECTED_EOF_WHILE_READING)
		return report_passing(-(errno ?: ECONNRESET), url->authority);
	const bool is_plain = ERR_GET_REASON(problem) == SSL_R_WRONG_VERSION_NUMBER ||
			      ERR_GET_REASON(problem) == SSL_R_PACKET_LENGTH_TOO_LONG;
	report_error("%s: %s", url->authority, is_plain ? "it does not speak TLS, and plain HTTP is for loopback only" : ERR_reason_error_string(problem) ?: "TLS has failed");
	return is_plain ? -E_NOT_TLS : -EPROTO;
}

int line_open(struct line *line, struct line_settings *settings, const struct url *url)
{
	struct endpoint endpoint = {.port = url->port};
	const char *name = ip_parse(url->host, &endpoint.ip) ? NULL : url->host;
	*line = (struct line){.fd = -1};
	const int err = !url_is_loopback(url) && proxy_is_for(&settings->proxy, name, endpoint)
				? open_tunnel(line, &settings->proxy, url, name, endpoint)
				: connect_to(line, url, "");
	return err || url->is_plain ? err : shake_hands(line, settings, url);
}

int line_write(struct line *line, const struct url *url, const struct buffer *bytes)
{
	const int err = !line->tls ? write_all(line->fd, bytes->data, bytes->length)
			: SSL_write(line->tls, bytes->data, (int)bytes->length) > 0 ? 0
										    : -EPIPE;
	return err ? report_passing(err, url->host) : 0;
}

int line_read(struct line *line, const struct url *url, void *bytes, size_t room)
{
	errno = 0;
	const int count =
		line->tls ? SSL_read(line->tls, bytes, (int)room) : (int)read(line->fd, bytes, room);
	/* Many servers end TLS with no farewell. What has come is checked by its length or its digest. */
	const bool has_ended =
		!errno && (!line->tls || count == 0 ||
			   ERR_GET_REASON(ERR_peek_error()) == SSL_R_UNEXPECTED_EOF_WHILE_READING);
	return count > 0 ? count : has_ended ? 0 : report_passing(-(errno ?: EPROTO), url->host);
}

void line_close(struct line *line)
{
	SSL_free(TAKE(line->tls));
	close_fd(&line->fd);
}
