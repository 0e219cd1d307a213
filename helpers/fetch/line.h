/* A connection to a URL's host, directly or through the host's proxy. Its calls block, up to a timeout. */
#pragma once

#include "emulation/net/outside/proxy.h"
#include "helpers/fetch/url.h"
#include "helpers/tls/trust.h"

/* Of a failure that another try might not meet, and of a server that speaks no TLS. */
#define E_PASSING EAGAIN
#define E_NOT_TLS EPROTONOSUPPORT

struct line {
	int fd;
	SSL *tls;
};

struct line_settings {
	struct proxy proxy;
	SSL_CTX *trust; /* made when it is first needed */
	struct strings trusted_folders;
};

/* Each reports what fails. Whatever the result, end with line_close(). */
int line_open(struct line *line, struct line_settings *settings, const struct url *url);
int line_write(struct line *line, const struct url *url, const struct buffer *bytes);
/* Gives 0 at the end. */
int line_read(struct line *line, const struct url *url, void *bytes, size_t room);
void line_close(struct line *line);
