#include "helpers/gateway/reports.h"

#define MAX_WAITING_BYTES (64 << 10)

void reports_add(struct reports *reports, struct gateway_report report, const char *text)
{
	const size_t text_length = strnlen(text, MAX_GATEWAY_TEXT), length = sizeof(report) + text_length;
	/* Field by field, so that no byte of the stack travels in the padding. */
	struct gateway_report clean;
	explicit_bzero(&clean, sizeof(clean));
	clean.kind = report.kind;
	clean.sandbox = report.sandbox;
	clean.judge = report.judge;
	clean.port = report.port;
	clean.status = report.status;
	clean.id = report.id;
	clean.outcome = report.outcome;
	clean.carried_secret = report.carried_secret;
	buffer_add(&reports->queue, &length, sizeof(length));
	buffer_add(&reports->queue, &clean, sizeof(clean));
	buffer_add(&reports->queue, text, text_length);
}

int reports_send(struct reports *reports, int socket)
{
	size_t sent = 0, length;
	int result = 0;
	for (; sent < reports->queue.length; sent += sizeof(length) + length) {
		memcpy(&length, reports->queue.data + sent, sizeof(length));
		result = or_errno(write(socket, reports->queue.data + sent + sizeof(length), length));
		if (result < 0)
			break;
	}
	buffer_drop_front(&reports->queue, sent);
	return result >= 0 || result == -EAGAIN ? 0 : -EPIPE;
}

bool reports_are_backed_up(const struct reports *reports)
{
	return reports->queue.length > MAX_WAITING_BYTES;
}
