#include "helpers/fetch/url.h"

#include <ctype.h>

#define LOCAL_NAME "localhost"

static bool parse_authority(struct url *url)
{
	AUTO_FREE char *copy = xstrdup(url->authority);
	char *host, *port;
	url->port = url->is_plain ? 80 : 443;
	if (strchr(copy, '@') || !split_host_and_port(copy, &host, &port) ||
	    (port && !port_parse(port, &url->port)))
		return false;
	struct host_name name;
	const bool is_address = ip_parse(host, &(struct ip){0}),
		   is_name = !is_address && host_name_parse(host, &name);
	url->host = xstrdup(is_name ? name.text : host);
	return is_address || is_name;
}

static char *make_absolute(const char *text, const struct url *base)
{
	const char *scheme = base && base->is_plain ? "http:" : "https:";
	if (!base || text[strcspn(text, ":/?")] == ':')
		return xstrdup(text);
	if (starts_with(text, "//"))
		return xprintf("%s%s", scheme, text);
	size_t kept = *text == '/' ? 0 : strcspn(base->target, "?");
	while (kept && *text != '?' && base->target[kept - 1] != '/')
		kept--;
	return xprintf("%s//%s%.*s%s", scheme, base->authority, (int)kept, base->target, text);
}

bool url_parse(const char *text, const struct url *base, struct url *url)
{
	AUTO_FREE char *whole = make_absolute(text, base);
	*url = (struct url){.is_plain = strncasecmp(whole, "http://", strlen("http://")) == 0};
	*strchrnul(whole, '#') = '\0';
	for (const char *each = whole; *each; each++)
		if (!isgraph((uint8_t)*each))
			return false;
	if (!url->is_plain && strncasecmp(whole, "https://", strlen("https://")) != 0)
		return false;
	const char *authority = strchr(whole, '/') + 2, *target = authority + strcspn(authority, "/?");
	url->authority = xstrndup(authority, target - authority);
	url->target = xprintf("%s%s", *target == '/' ? "" : "/", target);
	return parse_authority(url);
}

void url_free(struct url *url)
{
	free(TAKE(url->authority));
	free(TAKE(url->host));
	free(TAKE(url->target));
}

bool url_is_loopback(const struct url *url)
{
	struct ip ip;
	const char *dot = strrchr(url->host, '.');
	return ip_parse(url->host, &ip) ? ip_is_loopback(ip) : streq(dot ? dot + 1 : url->host, LOCAL_NAME);
}

bool urls_share_origin(const struct url *a, const struct url *b)
{
	return a->is_plain == b->is_plain && a->port == b->port && streq(a->host, b->host);
}

bool url_may_follow(const struct url *registry, const struct url *url)
{
	return !url->is_plain || (url_is_loopback(registry) && url_is_loopback(url));
}

void add_url_encoded(struct buffer *out, const char *text)
{
	for (; *text; text++)
		buffer_printf(out, isalnum((uint8_t)*text) || strchr("-._~", *text) ? "%c" : "%%%02X",
			      (uint8_t)*text);
}
