#include "emulation/net/dns/service.h"

#include "emulation/net/datagram.h"
#include "emulation/net/dns/message.h"
#include "emulation/net/interfaces.h"
#include "emulation/net/outside/egress.h"

#define MAX_WAITING_QUERIES 2048
#define MAX_QUERY_SIZE 1024
#define LENGTH_PREFIX 2
#define TYPE_SVCB 64
#define TYPE_HTTPS 65

struct dns_query {
	struct network *network;
	struct dns_question question;
	struct name_waiter waiter;
	pid_t pid;
	/* Who asked: a stream, or else a UDP socket that may be gone by the time of the answer. */
	struct dns_stream *stream;
	struct file_id socket;
	struct dns_query *prev, *next;
};

/* Takes one question at a time. */
struct dns_stream {
	struct network *network;
	pid_t pid;
	struct io_op read;
	uint8_t bytes[LENGTH_PREFIX + MAX_QUERY_SIZE];
	size_t size;
	struct dns_stream *prev, *next;
};

static void stream_answer(struct dns_stream *stream, const struct buffer *reply);

static void query_free(struct dns_query *query)
{
	name_stop_waiting(&query->waiter);
	DL_DELETE(query->network->dns_queries, query);
	query->network->dns_query_count--;
	free(query);
}

static void finish(struct dns_query *query, struct buffer *reply)
{
	struct socket *socket = socket_of_file(guest_file_find(query->network->sandbox, query->socket));
	if (query->stream)
		stream_answer(query->stream, reply);
	else if (socket && socket->queue && reply->length && socket_is_held(socket))
		datagram_answer(socket, (struct endpoint){gateway_v4, DNS_PORT}, reply->data, reply->length);
	query_free(query);
	buffer_free(reply);
}

static void finish_empty(struct dns_query *query, int code)
{
	struct buffer reply = {0};
	if (code >= 0)
		dns_write_empty(&reply, &query->question, code);
	finish(query, &reply);
}

/* A made-up address has no aliases or alternatives. To deny that there are other records would be a lie. */
static bool is_about_addresses(uint16_t type)
{
	return type == ns_t_cname || type == TYPE_SVCB || type == TYPE_HTTPS;
}

static void finish_with_addresses(struct dns_query *query, struct ip v4, struct ip v6)
{
	struct buffer reply = {0};
	uint16_t type = query->question.type;
	if (type == ns_t_a || type == ns_t_aaaa)
		dns_write_address(&reply, &query->question, type == ns_t_a ? v4 : v6);
	else
		dns_write_empty(&reply, &query->question,
				is_about_addresses(type) ? ns_r_noerror : ns_r_notimpl);
	finish(query, &reply);
}

static void finish_with_name(struct dns_query *query, const struct name *name)
{
	finish_with_addresses(query, name_address(name, AF_INET), name_address(name, AF_INET6));
}

static void on_resolved(struct name_waiter *waiter, const struct name *name)
{
	struct dns_query *query = CONTAINER_OF(waiter, struct dns_query, waiter);
	if (name->address_count)
		finish_with_name(query, name);
	else
		finish_empty(query, name->lookup_failed ? ns_r_servfail : ns_r_nxdomain);
}

static void answer_reverse(struct dns_query *query, struct ip ip)
{
	const struct name *name = name_at(query->network, ip);
	struct buffer reply = {0};
	if (name)
		dns_write_name(&reply, &query->question, name->host.text);
	else
		dns_write_empty(&reply, &query->question, ns_r_nxdomain);
	finish(query, &reply);
}

static void answer_forward(struct dns_query *query, const struct host_name *host)
{
	enum lookup_verdict verdict = egress_admit_lookup(query->network, query->pid, host->text);
	if (verdict == LOOKUP_DENIED) {
		finish_empty(query, ns_r_nxdomain);
		return;
	}
	struct name *name = name_intern(query->network, host);
	if (verdict == LOOKUP_LATER)
		finish_with_name(query, name);
	else if (name_resolve(name, &query->waiter))
		on_resolved(&query->waiter, name);
}

static void serve(struct dns_query asker, const uint8_t *data, size_t size)
{
	struct network *network = asker.network;
	struct dns_query *query = NEW(struct dns_query);
	*query = asker;
	query->waiter.done = on_resolved;
	DL_APPEND(network->dns_queries, query);

	struct host_name host;
	struct ip ip;
	int code = dns_read_question(data, size, &query->question);
	if (++network->dns_query_count > MAX_WAITING_QUERIES || code != ns_r_noerror)
		finish_empty(query, code ?: ns_r_servfail);
	else if (query->question.type == ns_t_ptr && dns_reverse_address(query->question.text, &ip))
		answer_reverse(query, ip);
	else if (!host_name_parse(query->question.text, &host))
		finish_empty(query, ns_r_nxdomain);
	else if (is_localhost(host.text))
		finish_with_addresses(query, ipv4_loopback, ipv6_loopback);
	else
		answer_forward(query, &host);
}

void dns_serve_datagram(struct socket *socket, const void *data, size_t size)
{
	serve((struct dns_query){.network = socket->network,
				 .pid = socket->queue->credentials.pid,
				 .socket = socket->file.id},
	      data, size);
}

static void stream_close(struct dns_stream *stream)
{
	reactor_cancel(stream->network->reactor, &stream->read);
	close(stream->read.fd);
	DL_DELETE(stream->network->dns_streams, stream);
	free(stream);
}

static size_t stream_wanted(const struct dns_stream *stream)
{
	return LENGTH_PREFIX + (stream->size < LENGTH_PREFIX ? 0 : stream->bytes[0] << 8 | stream->bytes[1]);
}

static void stream_read_on(struct dns_stream *stream)
{
	stream->read.data = stream->bytes + stream->size;
	stream->read.size = stream_wanted(stream) - stream->size;
	reactor_start(stream->network->reactor, &stream->read);
}

/* A guest that lets a whole socket buffer of answers pile up is cut off. */
static void stream_answer(struct dns_stream *stream, const struct buffer *reply)
{
	AUTO_BUFFER struct buffer framed = {0};
	buffer_add(&framed, &(uint16_t){htons(reply->length)}, LENGTH_PREFIX);
	buffer_add(&framed, buffer_text(reply), reply->length);
	stream->size = 0;
	if (reply->length &&
	    send(stream->read.fd, framed.data, framed.length, MSG_NOSIGNAL) == (ssize_t)framed.length)
		stream_read_on(stream);
	else
		stream_close(stream);
}

static void on_stream_read(struct io_op *op, int result)
{
	struct dns_stream *stream = CONTAINER_OF(op, struct dns_stream, read);
	stream->size += MAX(result, 0);
	if (result <= 0 || stream_wanted(stream) > sizeof(stream->bytes))
		stream_close(stream);
	else if (stream->size < stream_wanted(stream))
		stream_read_on(stream);
	else
		serve((struct dns_query){.network = stream->network, .pid = stream->pid, .stream = stream},
		      stream->bytes + LENGTH_PREFIX, stream->size - LENGTH_PREFIX);
}

void dns_serve_stream(struct network *network, int fd, pid_t pid)
{
	struct dns_stream *stream = NEW(struct dns_stream);
	stream->network = network;
	stream->pid = pid;
	stream->read = (struct io_op){.kind = IO_READ, .fd = fd, .done = on_stream_read};
	DL_APPEND(network->dns_streams, stream);
	stream_read_on(stream);
}

void dns_service_destroy(struct network *network)
{
	while (network->dns_queries)
		query_free(network->dns_queries);
	while (network->dns_streams)
		stream_close(network->dns_streams);
}
