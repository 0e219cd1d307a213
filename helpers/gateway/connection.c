#include "helpers/gateway/connection.h"

bool connection_is_to(const struct connection *connection, const char *host)
{
	struct ip ip, own_ip;
	struct host_name name;
	if (ip_parse(connection->host.text, &own_ip))
		return ip_parse(host, &ip) && ip_equal(ip, own_ip);
	return host_name_parse(host, &name) && streq(name.text, connection->host.text);
}

void connection_speak(struct connection *connection, const struct protocol *protocol)
{
	connection->phase = SPEAKING;
	connection->protocol = protocol;
	connection->state = protocol->start(connection);
}

void connection_abort(struct connection *connection, enum gateway_outcome outcome, const char *reason)
{
	if (connection->phase == CUT)
		return;
	AUTO_FREE char *text = xprintf("\n%s\n\n%s", connection->host.text, reason);
	const uint32_t sandbox = connection->ruleset->sandbox;
	reports_add(&connection->gateway->reports,
		    (struct gateway_report){GATEWAY_REQUEST, sandbox, sandbox, connection->port,
					    .id = connection->id, .outcome = outcome},
		    text);
	connection->phase = CUT;
}

void connection_clear(struct connection *connection)
{
	if (connection->state)
		connection->protocol->stop(TAKE(connection->state));
	wire_close(&connection->guest, connection->phase != ENDED);
	wire_close(&connection->server, connection->phase != ENDED);
	free(TAKE(connection->server_problem));
}
