#include "emulation/net/dns/message.h"

#include <ctype.h>

#define TTL_SECONDS 30
/* Bits of the header's third and fourth bytes. */
#define IS_RESPONSE 0x80
#define OPCODE 0x78
#define RECURSION_DESIRED 0x01
#define RECURSION_AVAILABLE 0x80

static uint16_t read_16(const uint8_t *bytes)
{
	return bytes[0] << 8 | bytes[1];
}

/* Returns the size of the name on the wire, or 0. A question has nothing before it to point to. */
static size_t read_name(const uint8_t *data, size_t size, char *text)
{
	size_t at = 0;
	for (size = MIN(size, NS_MAXCDNAME); at < size && data[at]; at += 1 + data[at]) {
		if (data[at] > NS_MAXLABEL || at + 1 + data[at] >= size)
			return 0;
		if (at)
			*text++ = '.';
		for (size_t i = at + 1; i <= at + data[at]; i++)
			*text++ = data[i] && data[i] != '.' ? (char)data[i] : '?';
	}
	*text = '\0';
	return at < size ? at + 1 : 0;
}

int dns_read_question(const uint8_t *data, size_t size, struct dns_question *question)
{
	if (size < NS_HFIXEDSZ || (data[2] & IS_RESPONSE))
		return -1;
	*question = (struct dns_question){.wire_size = NS_HFIXEDSZ};
	memcpy(question->wire, data, NS_HFIXEDSZ);
	if (data[2] & OPCODE)
		return ns_r_notimpl;
	size_t name_size = read_name(data + NS_HFIXEDSZ, size - NS_HFIXEDSZ, question->text);
	size_t end = NS_HFIXEDSZ + name_size + NS_QFIXEDSZ;
	if (read_16(data + 4) != 1 || !name_size || end > size)
		return ns_r_formerr;
	memcpy(question->wire, data, question->wire_size = end);
	question->type = read_16(data + end - 4);
	return read_16(data + end - 2) == ns_c_in ? ns_r_noerror : ns_r_refused;
}

bool dns_reverse_address(const char *text, struct ip *ip)
{
	const size_t digits = 2 * sizeof(*ip);
	const char *v4_end = strcasestr(text, ".in-addr.arpa");
	if (v4_end) {
		struct ip backwards;
		if (!ip_parse(short_printf("%.*s", (int)(v4_end - text), text).text, &backwards))
			return false;
		const uint8_t *bytes = backwards.bytes;
		*ip = (struct ip)IPV4(bytes[15], bytes[14], bytes[13], bytes[12]);
		return true;
	}
	if (strlen(text) < 2 * digits || strcasecmp(text + 2 * digits, "ip6.arpa") != 0)
		return false;
	*ip = ipv6_any;
	for (size_t i = 0; i < digits; i++) {
		int digit = tolower((uint8_t)text[2 * i]);
		if (!isxdigit(digit) || text[2 * i + 1] != '.')
			return false;
		ip->bytes[15 - i / 2] |= (isdigit(digit) ? digit - '0' : digit - 'a' + 10) << 4 * (i % 2);
	}
	return true;
}

static void write_head(struct buffer *out, const struct dns_question *question, int code, bool has_answer)
{
	const uint8_t *asked = question->wire;
	uint8_t header[NS_HFIXEDSZ] = {
		asked[0],
		asked[1],
		IS_RESPONSE | (asked[2] & (OPCODE | RECURSION_DESIRED)),
		RECURSION_AVAILABLE | code,
		[5] = question->wire_size > NS_HFIXEDSZ,
		[7] = has_answer,
	};
	buffer_add(out, header, sizeof(header));
	buffer_add(out, asked + NS_HFIXEDSZ, question->wire_size - NS_HFIXEDSZ);
}

void dns_write_empty(struct buffer *out, const struct dns_question *question, int code)
{
	write_head(out, question, code, false);
}

static void write_record(struct buffer *out, const struct dns_question *question, const void *data,
			 uint8_t size)
{
	/* Its name is a pointer to the question's. */
	uint8_t record[] = {NS_CMPRSFLGS, NS_HFIXEDSZ, 0,   question->type, 0, ns_c_in, 0, 0, 0,
			    TTL_SECONDS,  0,           size};
	write_head(out, question, ns_r_noerror, true);
	buffer_add(out, record, sizeof(record));
	buffer_add(out, data, size);
}

void dns_write_address(struct buffer *out, const struct dns_question *question, struct ip ip)
{
	size_t size = ip_is_v4(ip) ? 4 : sizeof(ip);
	write_record(out, question, ip.bytes + sizeof(ip) - size, size);
}

void dns_write_name(struct buffer *out, const struct dns_question *question, const char *name)
{
	AUTO_BUFFER struct buffer labels = {0};
	while (*name) {
		uint8_t length = strcspn(name, ".");
		buffer_add(&labels, &length, 1);
		buffer_add(&labels, name, length);
		name += length + (name[length] == '.');
	}
	write_record(out, question, buffer_text(&labels), labels.length + 1);
}
