#include "supervisor/update/ports.h"

#include "supervisor/policy/network_options.h"

struct port_list port_list_of(const struct sandbox *sandbox)
{
	struct port_list list = {0};
	AUTO_FREE struct port_mapping *mappings = NULL;
	const size_t count = published_ports_list(sandbox, &mappings);
	for (size_t i = 0; i < count; i++) {
		Trapbox__PublishedPort *port = NEW(Trapbox__PublishedPort);
		*port = *MESSAGE(PublishedPort, published_port,
				 .address = xstrdup(ip_text(mappings[i].host.ip).text),
				 .host_port = mappings[i].host.port, .guest_port = mappings[i].guest_port,
				 .is_picked = mappings[i].is_picked);
		APPEND(list.items, list.count) = port;
	}
	return list;
}

void port_list_free(struct port_list *list)
{
	while (list->count)
		message_free(&list->items[--list->count]);
	free(TAKE(list->items));
}

void port_list_announce(struct port_list list)
{
	for (size_t i = 0; i < list.count; i++) {
		const Trapbox__PublishedPort *port = list.items[i];
		struct port_mapping mapping = {.host.port = port->host_port,
					       .guest_port = port->guest_port,
					       .is_picked = port->is_picked};
		if (ip_parse(port->address, &mapping.host.ip))
			published_port_announce(mapping);
	}
}
