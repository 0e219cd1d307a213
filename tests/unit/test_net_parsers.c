/* The readers of a guest's TLS hellos, HTTP requests and DNS questions, on good, tricky and damaged input. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "emulation/net/dns/message.h"
#include "emulation/net/outside/inspect.h"

#define DAMAGE_ROUNDS 50000
#define GOOD "POST / HTTP/1.1\r\nHost: good\r\n"
#define BAD "GET / HTTP/1.1\r\nHost: bad\r\n\r\n"

static const char question[] = "\1\2\1\0\0\1\0\0\0\0\0\0\3www\4Test\0\0\1\0\1";

static bool allows_good(UNUSED struct inspector *inspector, const char *host)
{
	return streq(host, "good");
}

static enum inspection inspect_in_pieces(const void *data, size_t size, size_t piece)
{
	struct inspector inspector = {.allows = allows_good};
	enum inspection outcome = INSPECT_MORE;
	for (size_t at = 0; at < size && outcome == INSPECT_MORE; at += piece)
		outcome = inspect(&inspector, (const uint8_t *)data + at, MIN(piece, size - at));
	inspector_clear(&inspector);
	return outcome;
}

static void expect(enum inspection expected, const char *data, size_t size)
{
	for (size_t piece = 1; piece <= 2 * size; piece *= 2)
		if (inspect_in_pieces(data, size, piece) != expected)
			fail_msg("in pieces of %zu, not outcome %d: %.200s", piece, expected, data);
}

static void expect_text(enum inspection expected, const char *text)
{
	expect(expected, text, strlen(text));
}

static void ordinary_requests_pass(UNUSED void **state)
{
	expect_text(INSPECT_MORE, GOOD "\r\n" GOOD "\r\n");
	expect_text(INSPECT_MORE, "GET http://good:80/a?b=http://bad/ HTTP/1.0\nhost:good:80 \n\n");
	expect_text(INSPECT_MORE, GOOD "Content-Length: 29\r\n\r\n" BAD GOOD "\r\n");
	expect_text(INSPECT_MORE,
		    GOOD "Transfer-Encoding: chunked\r\n\r\n1D;x\r\n" BAD "\r\n0\r\nA: b\r\n\r\n" GOOD);
	AUTO_FREE char *long_lines =
		xprintf("GET /%09000d HTTP/1.1\r\nCookie: %09000d\r\nHost: good\r\n\r\n", 0, 0);
	expect_text(INSPECT_MORE, long_lines);
	expect_text(INSPECT_DONE, GOOD "Upgrade: websocket\r\n\r\n\x81\x85");
	expect_text(INSPECT_DONE, "SSH-2.0-OpenSSH_9.2 Debian\r\n");
	expect_text(INSPECT_MORE,
		    GOOD "Transfer-Encoding: gzip, chunked\r\n\r\n1D\r\n" BAD "\r\n0\r\n\r\n" GOOD);
	expect_text(INSPECT_MORE,
		    GOOD "Transfer-Encoding: gzip\r\nTransfer-Encoding: Chunked\r\n\r\n0\r\n\r\n");
	expect_text(INSPECT_MORE, "FROBNICATE / HTTP/1.1\r\nA: b\r\n c\r\nEmpty:\r\nHost: good\r\n\r\n");
	expect_text(INSPECT_DONE, "GET http://good\r\n\r\n");
}

static void other_protocols_pass(UNUSED void **state)
{
	static const char *const streams[] = {
		"*1\r\n$4\r\nPING\r\n",
		"CONNECT {\"name\":\"my http/1.1 bridge\",\"url\":\"http://bad/\"}\r\n" BAD,
		"CONNECT {\"agent\":\"go-http/2\"}\r\n",
		"PUB events.http/get 29\r\n" BAD,
		"PUB jobs http/reply 29\r\n" BAD,
		"SUB events http/1\r\n" BAD,
		"get http://bad/page\r\n",
		"GET /key\r\nSET a \r\1\r\nContent-Length: x\r\n\r\n" BAD,
	};
	for (size_t i = 0; i < ARRAY_SIZE(streams); i++)
		expect_text(INSPECT_DONE, streams[i]);

	/* MongoDB and MySQL begin with a length. Then comes a request's number, or flags. */
	for (unsigned length = 0x314; length <= 0x317; length++)
		for (unsigned number = 0; number <= UINT16_MAX; number += number < 600 ? 1 : 251) {
			uint8_t mongo[0x317] = {length & 0xff, length >> 8, 0, 0,           number & 0xff,
						number >> 8,   number % 3,  0, [12] = 0xdd, 7};
			uint8_t mysql[0x31b] = {length & 0xff, length >> 8,     0,    1,
						number & 0xff, number >> 8 | 2, 0xff, 1};
			assert_int_not_equal(inspect_in_pieces(mongo, length, length), INSPECT_REFUSE);
			assert_int_not_equal(inspect_in_pieces(mysql, length + 4, length), INSPECT_REFUSE);
		}
}

static void no_request_hides_its_host(UNUSED void **state)
{
	static const char *const streams[] = {
		BAD,
		"\r\n\r\n" BAD,
		"get\t/\thttp/1.1\nhOsT :\tbad\n",
		GOOD "Host: bad\r\n",
		GOOD " .bad\r\n",
		GOOD "A: b\rHost: bad\r\n",
		"GET / HTTP/1.1\r\nHost: good:80@bad\r\n",
		"GET http://bad/ HTTP/1.1\r\n",
		"GET http://good@bad/ HTTP/1.1\r\n",
		"CONNECT bad:443 HTTP/1.1\r\n",
		GOOD "\r\n" BAD,
		GOOD "Upgrade: websocket\r\n\r\n" BAD,
		GOOD "Content-Length: 2\r\n\r\n{}" BAD,
		GOOD "Content-Length: 0\r\nContent-Length: 29\r\n",
		GOOD "Content-Length: +29\r\n",
		GOOD "Content-Length: 29\r\nTransfer-Encoding: chunked\r\n\r\n",
		GOOD "Transfer-Encoding: xchunked\r\n\r\n",
		GOOD "Transfer-Encoding: chunked, gzip\r\n\r\n",
		GOOD "Transfer-Encoding: chunked\r\nTransfer-Encoding: identity\r\n\r\n",
		GOOD "Transfer-Encoding: identity\r\nContent-Length: 29\r\n\r\n",
		GOOD "Transfer-Encoding:\r\n\r\n",
		GOOD "Transfer-Encoding:\r\n chunked\r\n",
		GOOD "Transfer-Encoding : chunked\r\n",
		GOOD "Transfer-Encoding: chunked\r\n\r\n1\r\naXX",
		GOOD "Transfer-Encoding: chunked\r\n\r\n1\rX",
		GOOD "Transfer-Encoding: chunked\r\n\r\n1;a=\"\n",
		GOOD "Empty:\r\nHost: bad\r\n",
		GOOD "Empty:\r\n\r\n" BAD,
		GOOD "Connection: upgrade\r\nUpgrade: x\r\nContent-Length: 2\r\n\r\n{}" BAD,
		GOOD "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n" BAD,
		GOOD "Transfer-Encoding: chunked\r\n\r\nACE http://bad/ HTTP/1.1\r\n",
		"GET http://bad/\r\n",
		"GET  http://bad \n",
		"GET HTTPS://bad:443\r\n",
		"GET http://bad/ x\r\n",
		"GET /\r\nHost: bad\r\n",
		GOOD "\r\nGET http://bad/\r\n",
		"GET\v/\fHTTP/1.1\r\nHost: bad\r\n",
		"GET /\rHTTP/1.1\r\nHost: bad\r\n",
		"PUT / HTTP/1.1 x\r\nHost: bad\r\n",
		"PUT / HTTP/x\r\nHost: bad\r\n",
		"PUT x HTTP/01.000000001\r\nHost: bad\r\n",
		"CONNECT bad:443 HTTP/1\r\n",
		GOOD "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n" BAD,
	};
	for (size_t i = 0; i < ARRAY_SIZE(streams); i++)
		expect_text(INSPECT_REFUSE, streams[i]);
	static const char *const padded[] = {"GET %*s http://bad/ HTTP/1.1\r\n", "GET %*s http://bad/\r\n",
					     "GET / HTTP/1.1\r\nHost:%*s bad\r\n",
					     "GET / HTTP/1.1\r\nHost%*s: bad\r\n",
					     "GET /%*s HTTP/1.1\r\nHost: bad\r\n"};
	for (size_t i = 0; i < ARRAY_SIZE(padded); i++)
		for (int width = HTTP_LINE_KEPT - 30; width < HTTP_LINE_KEPT + 5; width++) {
			AUTO_FREE char *text = xprintf(padded[i], width, "");
			expect_text(INSPECT_REFUSE, text);
		}
}

static void add_number(struct buffer *out, size_t number, int width)
{
	while (width--)
		buffer_add(out, &(uint8_t){number >> 8 * width}, 1);
}

/* A hello with a server name extension for each name, in records of `record_size`. */
static struct buffer hello_for(const char *const *names, size_t count, size_t record_size)
{
	AUTO_BUFFER struct buffer extensions = {0}, hello = {0};
	for (size_t i = 0; i < count; i++) {
		size_t length = strlen(names[i]);
		add_number(&extensions, length + 5, 4);
		add_number(&extensions, length + 3, 2);
		add_number(&extensions, length, 3);
		buffer_add_text(&extensions, names[i]);
	}
	static const char fixed[] = "\3\3"
				    "0123456789abcdef0123456789abcdef"
				    "\0"
				    "\0\2\x13\1"
				    "\1";
	add_number(&hello, 1, 1);
	add_number(&hello, sizeof(fixed) + 2 + extensions.length, 3);
	buffer_add(&hello, fixed, sizeof(fixed));
	add_number(&hello, extensions.length, 2);
	buffer_add(&hello, buffer_text(&extensions), extensions.length);

	struct buffer records = {0};
	for (size_t at = 0; at < hello.length; at += record_size) {
		buffer_add(&records, "\x16\3\1", 3);
		add_number(&records, MIN(record_size, hello.length - at), 2);
		buffer_add(&records, hello.data + at, MIN(record_size, hello.length - at));
	}
	return records;
}

static void no_hello_hides_its_name(UNUSED void **state)
{
	static const char *const names[] = {"good", "bad"};
	for (size_t record_size = 1; record_size < 200; record_size *= 3) {
		AUTO_BUFFER struct buffer none = hello_for(names, 0, record_size),
					  good = hello_for(names, 1, record_size),
					  both = hello_for(names, 2, record_size), after_alert = {0};
		expect(INSPECT_DONE, none.data, none.length);
		expect(INSPECT_DONE, good.data, good.length);
		expect(INSPECT_REFUSE, both.data, both.length);
		buffer_add(&after_alert, "\x15\3\3\0\2\1\x5a", 7);
		buffer_add(&after_alert, both.data, both.length);
		expect(INSPECT_REFUSE, after_alert.data, after_alert.length);
		AUTO_BUFFER struct buffer after_others = {0};
		buffer_add(&after_others,
			   "\x16\3\0\0\4\0\0\0\0"
			   "\x18\3\3\0\1x",
			   15);
		buffer_add(&after_others, both.data, both.length);
		expect(INSPECT_REFUSE, after_others.data, after_others.length);
	}
	AUTO_FREE char *long_name = xprintf("%0*d", MAX_TLS_HELLO, 0);
	AUTO_BUFFER struct buffer too_long = hello_for((const char *[]){long_name, "bad"}, 2, 1000);
	expect(INSPECT_REFUSE, too_long.data, too_long.length - 1);
}

static void questions_are_read_and_answered(UNUSED void **state)
{
	static const char answer[] =
		"\1\2\x81\x80\0\1\0\1\0\0\0\0\3www\4Test\0\0\1\0\1\xc0\x0c\0\1\0\1\0\0\0\x1e\0\4\1\2\3\4";
	struct dns_question read;
	AUTO_BUFFER struct buffer out = {0};
	assert_int_equal(dns_read_question((const uint8_t *)question, sizeof(question) - 1, &read),
			 ns_r_noerror);
	assert_string_equal(read.text, "www.Test");
	dns_write_address(&out, &read, (struct ip)IPV4(1, 2, 3, 4));
	assert_int_equal(out.length, sizeof(answer) - 1);
	assert_memory_equal(out.data, answer, out.length);
	assert_int_equal(dns_read_question((const uint8_t *)answer, sizeof(answer) - 1, &read), -1);

	static const uint8_t dotted[] = "\1\2\1\0\0\1\0\0\0\0\0\0\3a.b\0\0\1\0\1",
			     looped[] = "\1\2\1\0\0\1\0\0\0\0\0\0\xc0\x0c\0\1\0\1";
	assert_int_equal(dns_read_question(dotted, sizeof(dotted) - 1, &read), ns_r_noerror);
	assert_string_equal(read.text, "a?b");
	assert_int_equal(dns_read_question(looped, sizeof(looped) - 1, &read), ns_r_formerr);
}

/* On the heap and of exact size, so that ASan sees any read past the end. */
static uint8_t *damaged(const void *data, size_t *size)
{
	if (!data || !*size)
		abort();
	*size = random() % 4 ? *size : 1 + random() % *size;
	uint8_t *copy = memcpy(xalloc(*size), data, *size);
	for (long changes = random() % 4; changes >= 0; changes--)
		copy[random() % *size] = random() % 2 ? random() : "\0\r\n :\x16"[random() % 6];
	return copy;
}

static void damage_gives_one_outcome_however_it_is_cut(UNUSED void **state)
{
	static const char request[] = GOOD "Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n" GOOD
					   "Content-Length: 1\r\n\r\na";
	AUTO_BUFFER struct buffer hello = hello_for((const char *[]){"good"}, 1, 40);
	srandom(1);
	for (int round = 0; round < DAMAGE_ROUNDS; round++) {
		size_t size = round % 2 ? hello.length : sizeof(request) - 1;
		AUTO_FREE uint8_t *stream = damaged(round % 2 ? hello.data : request, &size);
		assert_int_equal(inspect_in_pieces(stream, size, size),
				 inspect_in_pieces(stream, size, 1 + random() % 9));

		size = sizeof(question) - 1;
		AUTO_FREE uint8_t *message = damaged(question, &size);
		struct dns_question read;
		if (dns_read_question(message, size, &read) >= 0)
			assert_in_range(read.wire_size, NS_HFIXEDSZ, size);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ordinary_requests_pass),
		cmocka_unit_test(other_protocols_pass),
		cmocka_unit_test(no_request_hides_its_host),
		cmocka_unit_test(no_hello_hides_its_name),
		cmocka_unit_test(questions_are_read_and_answered),
		cmocka_unit_test(damage_gives_one_outcome_however_it_is_cut),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
