/*
 * https PORT [PROXY_PORT]: an HTTPS client of 127.0.0.1 that sends $KEY. Each line on stdin is "JOB COUNT",
 * and it prints the median seconds of one. The jobs are `request` and `download` on an open connection, and
 * `connect`.
 */
#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <string.h>
#include <unistd.h>

#include "../base/clock.h"

static SSL_CTX *context;
static int port, proxy_port;
static char bytes[1 << 18];

static void require(bool has_worked, const char *what)
{
	if (!has_worked)
		errx(1, "%s failed", what);
}

static SSL *dial(void)
{
	const int fd = socket(AF_INET, SOCK_STREAM, 0);
	const struct sockaddr_in address = {
		AF_INET, htons(proxy_port ?: port), {htonl(INADDR_LOOPBACK)}, {0}};
	require(connect(fd, (const struct sockaddr *)&address, sizeof(address)) == 0, "connect");
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	if (proxy_port) {
		dprintf(fd, "CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\n", port);
		require(read(fd, bytes, sizeof(bytes)) > 0, "CONNECT");
	}
	SSL *tls = SSL_new(context);
	require(tls && SSL_set_fd(tls, fd) && SSL_set1_host(tls, "127.0.0.1") && SSL_connect(tls) == 1,
		"the handshake");
	return tls;
}

static void hang_up(SSL *tls)
{
	SSL_shutdown(tls);
	close(SSL_get_fd(tls));
	SSL_free(tls);
}

static void get(SSL *tls, const char *path)
{
	int size = snprintf(bytes, sizeof(bytes),
			    "GET %s HTTP/1.1\r\nHost: 127.0.0.1:%d\r\nAuthorization: Bearer %s\r\n\r\n", path,
			    port, getenv("KEY") ?: "");
	require(SSL_write(tls, bytes, size) == size, "writing");
	size = SSL_read(tls, bytes, sizeof(bytes) - 1);
	require(size > 0, "reading");
	bytes[size] = '\0';
	const char *length = strstr(bytes, "Content-Length: "), *end = strstr(bytes, "\r\n\r\n");
	require(strstr(bytes, " 200 ") && length && end, "the request");
	for (long left = strtol(strchr(length, ' '), NULL, 10) - (bytes + size - end - 4); left > 0;
	     left -= size)
		require((size = SSL_read(tls, bytes, sizeof(bytes))) > 0, "reading");
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double run(const char *job, size_t count)
{
	double *seconds = calloc(count, sizeof(*seconds));
	SSL *open = dial();
	for (size_t i = 0; i < count; i++) {
		const uint64_t start = monotonic_ns();
		SSL *tls = strcmp(job, "connect") == 0 ? dial() : open;
		get(tls, strcmp(job, "download") == 0 ? "/large" : "/small");
		seconds[i] = (double)(monotonic_ns() - start) / NS_PER_SECOND;
		if (tls != open)
			hang_up(tls);
	}
	hang_up(open);
	qsort(seconds, count, sizeof(*seconds), compare);
	const double median = seconds[count / 2];
	free(seconds);
	return median;
}

int main(int argc, char **argv)
{
	require(argc > 1, "finding the port");
	port = (int)strtol(argv[1], NULL, 10);
	proxy_port = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
	context = SSL_CTX_new(TLS_client_method());
	require(context && SSL_CTX_set_default_verify_paths(context), "reading the trust store");
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	for (char line[64], *rest; (rest = fgets(line, sizeof(line), stdin));) {
		const char *job = strsep(&rest, " ");
		const size_t count = rest ? strtoul(rest, NULL, 10) : 0;
		require(count, "reading the count");
		printf("%.9f\n", run(job, count));
		fflush(stdout);
	}
	return 0;
}
