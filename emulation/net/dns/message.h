/* The DNS wire format, as far as a server for stub resolvers needs it: one question, and at most one answer.
 */
#pragma once

#include <arpa/nameser.h>

#include "emulation/net/outside/rules.h"

struct dns_question {
	uint8_t wire[NS_HFIXEDSZ + NS_MAXCDNAME +
		     NS_QFIXEDSZ]; /* the header and the question, to send back */
	size_t wire_size;
	char text[NS_MAXCDNAME + 1]; /* with '?' for a dot or a NUL inside a label */
	uint16_t type;
};

/* Returns ns_r_noerror, the code to answer with, or -1 if the message deserves no answer. */
int dns_read_question(const uint8_t *data, size_t size, struct dns_question *question);
/* The address that a name under in-addr.arpa or ip6.arpa asks about. */
bool dns_reverse_address(const char *text, struct ip *ip);

void dns_write_empty(struct buffer *out, const struct dns_question *question, int code);
void dns_write_address(struct buffer *out, const struct dns_question *question, struct ip ip);
void dns_write_name(struct buffer *out, const struct dns_question *question, const char *name);
