#include "helpers/broker/rule_mail.h"

#include <sys/socket.h>

#include "base/buffer.h"
#include "base/helper.h"

/* The rules would not fit in a message, so they come in a file: so many of each kind, in this order. */
struct envelope {
	size_t allowed_count, denied_count, pin_count;
	struct endpoint resolver;
};

static void add_items(struct buffer *bytes, const void *items, size_t count, size_t size)
{
	if (count)
		buffer_add(bytes, items, count * size);
}

int rule_mail_send(int sender, int receiver, const struct egress_config *config)
{
	const struct net_rules *rules = &config->rules;
	AUTO_BUFFER struct buffer bytes = {0};
	add_items(&bytes, rules->allowed, rules->allowed_count, sizeof(*rules->allowed));
	add_items(&bytes, rules->denied, rules->denied_count, sizeof(*rules->denied));
	add_items(&bytes, rules->pins, rules->pin_count, sizeof(*rules->pins));
	AUTO_CLOSE int file = open_text_file("rules", buffer_text(&bytes), bytes.length);
	if (file < 0)
		return file;
	while (recv(receiver, &(char){0}, 1, MSG_DONTWAIT) > 0)
		;
	struct envelope envelope = {rules->allowed_count, rules->denied_count, rules->pin_count,
				    config->resolver};
	return send_fds(sender, (struct iovec){&envelope, sizeof(envelope)}, &file, 1);
}

static void take_item(void *item, const char **next, size_t size)
{
	memcpy(item, *next, size);
	*next += size;
}

int rule_mail_receive(int receiver, struct egress_config *config)
{
	struct envelope envelope;
	AUTO_CLOSE int file = -1;
	int count = 1;
	const int size = receive_fds(receiver, (struct iovec){&envelope, sizeof(envelope)}, &file, &count);
	if (size <= 0)
		return size ?: -EPIPE;
	AUTO_BUFFER struct buffer bytes = {0};
	if (size != sizeof(envelope) || count != 1 || lseek(file, 0, SEEK_SET) ||
	    read_to_end(file, &bytes, INT_MAX) ||
	    bytes.length != (envelope.allowed_count + envelope.denied_count) * sizeof(struct net_rule) +
				    envelope.pin_count * sizeof(struct pinned_name))
		return -EIO;
	const char *next = buffer_text(&bytes);
	*config = (struct egress_config){.resolver = envelope.resolver};
	struct net_rules *rules = &config->rules;
	while (rules->allowed_count < envelope.allowed_count)
		take_item(&APPEND(rules->allowed, rules->allowed_count), &next, sizeof(struct net_rule));
	while (rules->denied_count < envelope.denied_count)
		take_item(&APPEND(rules->denied, rules->denied_count), &next, sizeof(struct net_rule));
	while (rules->pin_count < envelope.pin_count)
		take_item(&APPEND(rules->pins, rules->pin_count), &next, sizeof(struct pinned_name));
	return 0;
}
