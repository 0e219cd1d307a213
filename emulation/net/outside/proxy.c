#include "emulation/net/outside/proxy.h"

#include <ctype.h>

#define SCHEME "http://"
#define DEFAULT_PORT 80

static void add_percent_decoded(struct buffer *out, const char *text)
{
	for (; *text; text++) {
		char byte = *text;
		if (byte == '%' && isxdigit((uint8_t)text[1]) && isxdigit((uint8_t)text[2])) {
			byte = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
			text += 2;
		}
		buffer_add(out, &byte, 1);
	}
}

static char *base64_of(const struct buffer *bytes)
{
	static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	struct buffer out = {0};
	for (size_t at = 0; at < bytes->length; at += 3) {
		uint8_t group[3] = {0};
		size_t count = MIN(bytes->length - at, sizeof(group));
		memcpy(group, bytes->data + at, count);
		uint32_t bits = group[0] << 16 | group[1] << 8 | group[2];
		for (size_t i = 0; i < 4; i++)
			buffer_add(&out, i <= count ? &digits[bits >> (18 - 6 * i) & 63] : "=", 1);
	}
	return buffer_take(&out);
}

static char *authorization_of(const char *user_and_password)
{
	AUTO_BUFFER struct buffer plain = {0};
	add_percent_decoded(&plain, user_and_password);
	if (!strchr(user_and_password, ':'))
		buffer_add_text(&plain, ":");
	return base64_of(&plain);
}

/* As in curl, a name stands for its subdomains too, and what makes no sense is skipped. */
static void add_exception(struct proxy *proxy, const char *text)
{
	struct net_rule rule;
	if (net_rule_parse(text + (text[0] == '.'), &rule) || rule.kind == RULE_PUBLIC)
		return;
	APPEND(proxy->exceptions, proxy->exception_count) = rule;
	if (rule.kind == RULE_NAME) {
		rule.kind = RULE_SUBDOMAINS;
		APPEND(proxy->exceptions, proxy->exception_count) = rule;
	}
}

const char *proxy_parse(const char *url, const char *exceptions, struct proxy *proxy)
{
	*proxy = (struct proxy){0};
	if (strncasecmp(url, SCHEME, strlen(SCHEME)) == 0)
		url += strlen(SCHEME);
	else if (strstr(url, "://"))
		return "only http:// proxies are supported";
	AUTO_FREE char *authority = xstrndup(url, strcspn(url, "/"));
	char *at = strrchr(authority, '@'), *host, *port_text;
	uint16_t port = DEFAULT_PORT;
	if (!split_host_and_port(at ? at + 1 : authority, &host, &port_text) ||
	    (port_text && !port_parse(port_text, &port)) ||
	    !(ip_parse(host, &proxy->ip) || host_name_parse(host, &proxy->name)))
		return "expected http://[USER:PASSWORD@]HOST[:PORT]";
	proxy->port = port;
	if (at) {
		*at = '\0';
		proxy->authorization = authorization_of(authority);
	}
	AUTO_FREE char *list = xstrdup(exceptions ?: "");
	for (char *rest, *item = strtok_r(list, ", ", &rest); item; item = strtok_r(NULL, ", ", &rest))
		add_exception(proxy, item);
	return NULL;
}

/* As in curl, the lower-case spelling wins. NULL if both are empty. */
static const char *variable_in_either_case(const char *lower, const char *upper)
{
	const char *value = getenv(lower);
	value = value && *value ? value : getenv(upper);
	return value && *value ? value : NULL;
}

const char *proxy_from_environment(struct proxy *proxy)
{
	const char *url = variable_in_either_case("https_proxy", "HTTPS_PROXY");
	return url ? proxy_parse(url, variable_in_either_case("no_proxy", "NO_PROXY"), proxy) : NULL;
}

struct proxy proxy_copy(const struct proxy *proxy)
{
	struct proxy copy = {.port = proxy->port, .name = proxy->name, .ip = proxy->ip};
	copy.authorization = proxy->authorization ? xstrdup(proxy->authorization) : NULL;
	for (size_t i = 0; i < proxy->exception_count; i++)
		APPEND(copy.exceptions, copy.exception_count) = proxy->exceptions[i];
	return copy;
}

void proxy_free(struct proxy *proxy)
{
	free(proxy->authorization);
	free(proxy->exceptions);
	*proxy = (struct proxy){0};
}

bool proxy_is_for(const struct proxy *proxy, const char *name, struct endpoint endpoint)
{
	for (size_t i = 0; i < proxy->exception_count; i++)
		if (net_rule_matches(&proxy->exceptions[i], name, endpoint))
			return false;
	return proxy->port;
}

void proxy_write_request(const struct proxy *proxy, const char *name, struct endpoint endpoint,
			 struct buffer *out)
{
	AUTO_FREE char *target =
		name ? xprintf("%s:%u", name, endpoint.port) : xstrdup(endpoint_text(endpoint).text);
	buffer_printf(out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", target, target);
	if (proxy->authorization)
		buffer_printf(out, "Proxy-Authorization: Basic %s\r\n", proxy->authorization);
	buffer_add_text(out, "\r\n");
}

int proxy_read_response(const char *head)
{
	const char *space = strchr(head, ' ');
	if (!starts_with(head, "HTTP/") || !space)
		return -EPROTO;
	long status = strtol(space, NULL, 10);
	if (status == 403 || status == 407)
		return -EACCES;
	return status / 100 == 2 ? 0 : -ECONNREFUSED;
}
