#include "helpers/gateway/wire.h"

#include <openssl/err.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "helpers/gateway/bounds.h"

void wire_note_events(struct wire *wire, uint32_t epoll_events)
{
	const bool hangs_up = epoll_events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR);
	wire->has_hung_up |= hangs_up;
	wire->is_readable |= hangs_up || (epoll_events & EPOLLIN);
	wire->is_writable |= hangs_up || (epoll_events & EPOLLOUT);
}

/* Gives 0 if nothing came. A short read has emptied the socket, which saves asking again. */
static size_t read_socket(struct wire *wire, char *data, size_t size, bool *is_over)
{
	if (!wire->is_readable)
		return 0;
	const int got = or_errno(read(wire->fd, data, size));
	*is_over = got <= 0 && got != -EAGAIN;
	wire->was_reset |= *is_over && got;
	wire->is_readable = *is_over || got == (int)size || (got > 0 && wire->has_hung_up);
	return MAX(got, 0);
}

static int read_records(BIO *bio, char *data, int size)
{
	bool is_over = false;
	const size_t got = read_socket(BIO_get_data(bio), data, size, &is_over);
	BIO_clear_retry_flags(bio);
	if (got || is_over)
		return (int)got;
	BIO_set_retry_read(bio);
	return -1;
}

static int write_records(BIO *bio, const char *data, int size)
{
	struct wire *wire = BIO_get_data(bio);
	buffer_add(&wire->sealed, data, size);
	return size;
}

static long control_records(UNUSED BIO *bio, int command, UNUSED long number, UNUSED void *pointer)
{
	return command == BIO_CTRL_FLUSH;
}

void wire_start_tls(struct wire *wire, SSL_CTX *context)
{
	static BIO_METHOD *method;
	if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "wire"))) {
		BIO_meth_set_read(method, read_records);
		BIO_meth_set_write(method, write_records);
		BIO_meth_set_ctrl(method, control_records);
	}
	BIO *bio = method ? BIO_new(method) : NULL;
	wire->tls = SSL_new(context);
	if (!bio || !wire->tls)
		out_of_memory();
	BIO_set_data(bio, wire);
	BIO_set_init(bio, true);
	SSL_set_bio(wire->tls, bio, bio);
}

static size_t read_tls(struct wire *wire, char *data, size_t size)
{
	size_t got = 0;
	if ((!wire->is_readable && !SSL_has_pending(wire->tls)) || SSL_read_ex(wire->tls, data, size, &got))
		return got;
	const int error = SSL_get_error(wire->tls, 0);
	wire->has_ended = error != SSL_ERROR_WANT_READ;
	/* Many peers close with no goodbye, which shows as SSL_ERROR_SYSCALL. HTTP's framing tells if that
	 * was early. */
	wire->was_reset |= error == SSL_ERROR_SSL;
	ERR_clear_error();
	return 0;
}

bool wire_receive(struct wire *wire)
{
	struct buffer *in = &wire->in;
	const size_t before = in->length;
	if (wire->has_ended || !(wire->is_readable || (wire->tls && SSL_has_pending(wire->tls))))
		return false;
	for (size_t got = 1; got && in->length < BATCH_BYTES;) {
		const size_t room = BATCH_BYTES - in->length;
		char *place = buffer_reserve(in, room);
		got = wire->tls ? read_tls(wire, place, room)
				: read_socket(wire, place, room, &wire->has_ended);
		buffer_set_length(in, in->length + got);
	}
	return in->length > before || wire->has_ended;
}

static void seal(struct wire *wire)
{
	if (wire->out.length) {
		wire->is_deaf |= !SSL_write_ex(wire->tls, wire->out.data, wire->out.length, &(size_t){0});
		buffer_set_length(&wire->out, 0);
	}
	if (wire->should_end && !wire->has_said_goodbye) {
		wire->has_said_goodbye = true;
		SSL_shutdown(wire->tls);
		ERR_clear_error();
	}
	if (wire->is_deaf)
		ERR_clear_error();
}

bool wire_send(struct wire *wire)
{
	struct buffer *bytes = wire->tls ? &wire->sealed : &wire->out;
	if (wire->tls && !wire->is_deaf)
		seal(wire);
	const size_t before = bytes->length + wire->out.length;
	if (bytes->length && wire->is_writable && !wire->is_deaf) {
		const int sent = or_errno(write(wire->fd, bytes->data, bytes->length));
		wire->is_deaf = sent < 0 && sent != -EAGAIN;
		wire->is_writable = sent != -EAGAIN;
		buffer_drop_front(bytes, MAX(sent, 0));
	}
	if (wire->is_deaf) {
		buffer_set_length(&wire->out, 0);
		buffer_set_length(&wire->sealed, 0);
	}
	if (wire->should_end && !bytes->length && !wire->is_shut) {
		shutdown(wire->fd, SHUT_WR);
		return wire->is_shut = true;
	}
	return bytes->length + wire->out.length < before;
}

bool wire_has_room(const struct wire *wire)
{
	return wire->out.length + wire->sealed.length < BATCH_BYTES;
}

void wire_rest(struct wire *wire)
{
	struct buffer *buffers[] = {&wire->in, &wire->out, &wire->sealed};
	for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
		if (!buffers[i]->length)
			buffer_free(buffers[i]);
}

void wire_close(struct wire *wire, bool resets)
{
	if (resets && wire->fd >= 0)
		setsockopt(wire->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = true},
			   sizeof(struct linger));
	if (wire->fd >= 0)
		epoll_ctl(wire->epoll, EPOLL_CTL_DEL, wire->fd, NULL);
	close_fd(&wire->fd);
	SSL_free(wire->tls);
	buffer_free(&wire->in);
	buffer_free(&wire->out);
	buffer_free(&wire->sealed);
	*wire = (struct wire){.fd = -1, .has_ended = true, .is_deaf = true, .is_shut = true};
}
