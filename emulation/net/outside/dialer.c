#include "emulation/net/outside/dialer.h"

#include "base/broker.h"

/* It goes with the process's confinement, so all the sandboxes of a tree share it. */
static struct helper dialer;

int dialer_ask(const struct network *network, struct dialer_request request)
{
	int result, fd = -1;
	const struct iovec bytes = {&request, sizeof(request)};
	int err = dialer.pid ? 0 : broker_start_helper(&dialer, BROKER_DIALER);
	err = err
		      ?: helper_ask(&dialer, (struct helper_message){.parts = &bytes, .part_count = 1},
				    &result, &fd);
	if (err)
		return err == -ENFILE ? err : -ENETDOWN;
	return result ?: network_descriptor(network, fd);
}

void dialer_stop(void)
{
	helper_stop(&dialer);
}
