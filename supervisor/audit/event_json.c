#include "supervisor/audit/event_json.h"

#include <time.h>

#include "base/message.h"

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

const char *event_name(enum event_kind kind)
{
	static const char *const names[] = {
		[EVENT_EXEC] = "exec",       [EVENT_OPEN] = "open", [EVENT_CHANGE] = "change",
		[EVENT_CONNECT] = "connect", [EVENT_DNS] = "dns",   [EVENT_LIMIT] = "limit",
		[EVENT_EXIT] = "exit",       [EVENT_LOOK] = "open", [EVENT_HTTP] = "http",
	};
	return names[kind];
}

void json_set_text(json_t *object, const char *key, const char *text)
{
	if (!text || json_object_set_new_nocheck(object, key, json_string(text)) == 0)
		return;
	AUTO_BUFFER struct buffer valid = {0}, hex = {0};
	for (const char *byte = text; *byte; byte++)
		buffer_printf(&hex, "%02x", (unsigned char)*byte);
	while (*text) {
		uint32_t code_point;
		size_t length = utf8_decode(text, &code_point);
		buffer_add(&valid, length ? text : REPLACEMENT_CHARACTER,
			   length ?: strlen(REPLACEMENT_CHARACTER));
		text += length ?: 1;
	}
	json_object_set_new(object, key, json_string(buffer_text(&valid)));
	json_object_set_new(object, short_printf("%s_hex", key).text, json_string(buffer_text(&hex)));
}

static int add_piece(const char *piece, size_t size, void *out)
{
	buffer_add(out, piece, size);
	return 0;
}

void buffer_add_json_line(struct buffer *out, const json_t *value)
{
	json_dump_callback(value, add_piece, out, JSON_COMPACT | JSON_ENSURE_ASCII);
	buffer_add_text(out, "\n");
}

static bool needs_no_escape(const char *text)
{
	while (*text >= ' ' && *text <= '~' && *text != '"' && *text != '\\')
		text++;
	return !*text;
}

void event_line_add(struct buffer *out, const char *key, const char *text)
{
	if (!text)
		return;
	if (needs_no_escape(text)) {
		const char *pieces[] = {",\"", key, "\":\"", text, "\""};
		for (size_t i = 0; i < ARRAY_SIZE(pieces); i++)
			buffer_add_text(out, pieces[i]);
		return;
	}
	json_auto_t *fields = json_object();
	json_set_text(fields, key, text);
	buffer_add_text(out, ",");
	json_dump_callback(fields, add_piece, out, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_EMBED);
}

static void add_request(struct buffer *out, const struct event *event)
{
	event_line_add(out, "method", event->method);
	event_line_add(out, "host", event->host);
	buffer_printf(out, ",\"port\":%u", event->port);
	event_line_add(out, "path", event->path);
	if (event->status)
		buffer_printf(out, ",\"status\":%u", event->status);
	if (event->carried_secret)
		buffer_add_text(out, ",\"secret\":true");
}

void event_line_begin(struct buffer *out, const struct event *event)
{
	struct timespec now;
	struct tm utc;
	clock_gettime(CLOCK_REALTIME, &now);
	gmtime_r(&now.tv_sec, &utc);
	buffer_printf(out, "{\"version\":%d,\"time\":\"%d-%02d-%02dT%02d:%02d:%02d.%06ldZ\",\"pid\":%d",
		      EVENT_FORMAT_VERSION, utc.tm_year + 1900, utc.tm_mon + 1, utc.tm_mday, utc.tm_hour,
		      utc.tm_min, utc.tm_sec, now.tv_nsec / 1000, event->pid);
	if (event->sandbox)
		buffer_printf(out, ",\"sandbox\":%u", event->sandbox);
	event_line_add(out, "event", event_name(event->kind));
	event_line_add(out, "target", event->target);
	if (event->kind == EVENT_HTTP)
		add_request(out, event);
	event_line_add(out, "call", event->call);
	event_line_add(out, "from", event->moved_from);
	event_line_add(out, "error", event->error ? strerrorname_np(-event->error) : NULL);
}

void event_line_end(struct buffer *out)
{
	buffer_add_text(out, "}\n");
}
