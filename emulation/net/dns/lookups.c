#include "emulation/net/dns/lookups.h"

#include "emulation/net/outside/dialer.h"

struct lookup {
	struct network *network;
	struct io_op read;
	struct resolution resolution;
	resolution_handler *done;
	void *context;
	struct lookup *prev, *next;
};

static const struct resolution failure = {.failed = true};

static void finish(struct lookup *finished, bool has_answer)
{
	AUTO_FREE struct lookup *lookup = finished;
	reactor_cancel(lookup->network->reactor, &lookup->read);
	close(lookup->read.fd);
	DL_DELETE(lookup->network->lookups, lookup);
	has_answer &= lookup->resolution.count <= MAX_ADDRESSES_IN_ANSWER;
	lookup->done(lookup->context, has_answer ? &lookup->resolution : &failure);
}

static void on_read(struct io_op *op, int size)
{
	finish(CONTAINER_OF(op, struct lookup, read), size == sizeof(struct resolution));
}

void lookup_start(struct network *network, const struct host_name *name, int family, resolution_handler *done,
		  void *context)
{
	const int fd =
		dialer_ask(network, (struct dialer_request){.order = family == AF_INET ? DIALER_LOOK_UP_IPV4
										       : DIALER_LOOK_UP_IPV6,
							    .name = *name});
	if (fd < 0) {
		done(context, &failure);
		return;
	}
	struct lookup *lookup = NEW(struct lookup);
	*lookup = (struct lookup){network, .done = done, .context = context};
	lookup->read =
		(struct io_op){IO_READ, fd, &lookup->resolution, sizeof(lookup->resolution), .done = on_read};
	DL_APPEND(network->lookups, lookup);
	reactor_start(network->reactor, &lookup->read);
}

void lookups_destroy(struct network *network)
{
	while (network->lookups)
		finish(network->lookups, false);
}
