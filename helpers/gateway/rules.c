#include "helpers/gateway/rules.h"

#include <ctype.h>
#include <sys/random.h>

#include "base/gateway.h"

#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define ALPHANUMERIC UPPER_CASE "abcdefghijklmnopqrstuvwxyz0123456789"
#define HTTPS_PORT 443

static const char *site_parse(const char *text, size_t length, struct net_rule *site)
{
	AUTO_FREE char *host = xstrndup(text, length);
	if (strchr(host, ','))
		return "expected one host: repeat the option for more";
	const char *problem =
		strchr(host, '/') ? "expected a host, with no scheme or path" : net_rule_parse(host, site);
	if (problem)
		return problem;
	return site->kind == RULE_PUBLIC || site->kind == RULE_ANY ? "expected a name, *.NAME or an address"
								   : NULL;
}

bool percent_decode(char *text)
{
	char *out = text;
	for (; *text; text++) {
		uint8_t byte = *text;
		if (byte == '%') {
			if (!isxdigit((uint8_t)text[1]) || !isxdigit((uint8_t)text[2]))
				return false;
			byte = strtoul((char[]){text[1], text[2], 0}, NULL, 16);
			text += 2;
		}
		if (iscntrl(byte))
			return false;
		*out++ = (char)byte;
	}
	*out = '\0';
	return true;
}

static const char *glob_parse(const char *text, char glob[MAX_HTTP_GLOB + 1])
{
	if (strlen(text) > MAX_HTTP_GLOB)
		return "the path is too long";
	for (const char *at = text; *at; at++)
		if (!isgraph((uint8_t)*at) || *at == '#')
			return "a space, a # or a byte outside ASCII must be percent-encoded";
	if (strcasestr(text, "%2a") || strcasestr(text, "%3f"))
		return "a path cannot have a literal * or ?";
	memcpy(glob, text, strlen(text) + 1);
	if (!percent_decode(glob))
		return "the path has a bad percent-encoding";
	AUTO_FREE char *closed = xprintf("%.*s/", (int)strcspn(glob, "?"), glob);
	const char *doubled = strstr(closed, "//");
	if (strstr(closed, "/./") || strstr(closed, "/../") || (doubled && doubled[2]))
		return "no request matches a path with a dot segment or a doubled slash";
	return NULL;
}

const char *http_rule_parse(const char *text, struct http_rule *rule)
{
	*rule = (struct http_rule){0};
	const size_t length = *text == '*' ? 1 : strspn(text, UPPER_CASE "-_");
	if (!length || length > MAX_HTTP_METHOD || text[length] != ' ')
		return "expected 'METHOD HOST[:PORT]/GLOB', with the method in capitals or *";
	memcpy(rule->method, text, length);
	const char *host = text + length + strspn(text + length, " "), *path = strchr(host, '/');
	if (strstr(host, "://") && strstr(host, "://") + 1 == path)
		return "expected a host, with no scheme";
	if (!path)
		return "expected a path after the host, such as /** for all";
	return site_parse(host, path - host, &rule->site) ?: glob_parse(path, rule->glob);
}

const char *secret_rule_parse(const char *text, struct secret_rule *rule)
{
	*rule = (struct secret_rule){0};
	const size_t length = strspn(text, ALPHANUMERIC "_");
	if (!length || length > MAX_SECRET_NAME || isdigit((uint8_t)*text) || text[length] != '@')
		return "expected NAME@HOST[:PORT], where NAME is the name of a variable, not its value";
	memcpy(rule->name, text, length);
	const char *host = text + length + 1, *problem = site_parse(host, strlen(host), &rule->site);
	rule->site.port = rule->site.port ?: HTTPS_PORT;
	return problem;
}

bool site_matches(const struct net_rule *site, const char *host, uint16_t port)
{
	struct endpoint endpoint = {.port = port};
	const bool is_address = ip_parse(host, &endpoint.ip);
	return is_address == (site->kind == RULE_RANGE) &&
	       net_rule_matches(site, is_address ? NULL : host, endpoint);
}

/*
 * Keeps the set of places in the glob that the text so far can reach, since backtracking would let a guest's
 * path take exponential time. If the text is a glob itself, only a wildcard as wide as its own matches one.
 */
static bool matches(const char *glob, const char *text, bool ignores_case, bool text_is_glob)
{
	const size_t length = strlen(glob);
	bool reached[MAX_HTTP_GLOB + 2] = {true};
	for (bool is_alive = length <= MAX_HTTP_GLOB; is_alive; text++) {
		for (size_t i = 0; i < length; i++)
			reached[i + 1] |= reached[i] && glob[i] == '*';
		if (!*text)
			return reached[length];
		const bool crosses = *text == '/' || (text_is_glob && starts_with(text, "**"));
		is_alive = reached[length] = false;
		for (size_t i = length; i--;) {
			if (!reached[i])
				continue;
			if (glob[i] == '*') {
				is_alive |= reached[i] = !crosses || glob[i + 1] == '*';
				continue;
			}
			reached[i] = false;
			if (glob[i] == *text ||
			    (ignores_case && tolower((uint8_t)glob[i]) == tolower((uint8_t)*text)))
				is_alive = reached[i + 1] = true;
		}
	}
	return false;
}

bool http_glob_matches(const char *glob, const char *text, bool ignores_case)
{
	return matches(glob, text, ignores_case, false);
}

bool http_rule_covers(const struct http_rule *outer, const struct http_rule *inner)
{
	if (!(streq(outer->method, "*") || streq(outer->method, inner->method)) ||
	    !net_rule_covers(&outer->site, &inner->site))
		return false;
	if (strchr(outer->glob, '?'))
		return streq(outer->glob, inner->glob);
	AUTO_FREE char *path = xstrndup(inner->glob, strcspn(inner->glob, "?"));
	return matches(outer->glob, path, false, true);
}

char *secret_stand_in(size_t value_length)
{
	static const char mark[] = "trapbox_", letters[] = ALPHANUMERIC;
	const size_t length = MAX(value_length, MIN_SECRET_BYTES), least_random = 16;
	char *text = xalloc(length + 1);
	for (size_t i = 0; i < length; i++) {
		uint16_t number;
		if (getrandom(&number, sizeof(number), 0) != sizeof(number))
			abort();
		text[i] = letters[number % strlen(letters)];
	}
	if (length >= strlen(mark) + least_random)
		memcpy(text, mark, sizeof(mark) - 1);
	return text;
}
