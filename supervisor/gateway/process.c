#include "supervisor/gateway/process.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/helper.h"
#include "base/message.h"
#include "supervisor/launch/programs.h"

#define PATIENCE_SECONDS 10
#define EXIT_PATIENCE_MS 1000
#define REPORTS_PER_TURN 64
#define NOT_OUR_CHILD (-1)

static struct {
	struct helper helper;
	bool has_gone;
	struct reactor *reactor;
	struct io_op readable;
	void (*hear)(const struct gateway_report *report, const char *text);
} gateway;

static void become_gateway(int socket)
{
	messages_divert(NULL);
	dup2(socket, STDIN_FILENO);
	dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
	closefrom(STDERR_FILENO + 1);
	report_errno(launch_become_fetcher((char *[]){GATEWAY_PROGRAM, NULL}),
		     "cannot run " GATEWAY_PROGRAM " from memory");
	_exit(EXIT_TRAPBOX_ERROR);
}

int gateway_process_fork(struct helper *helper)
{
	const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
	int err = helper_fork(helper, GATEWAY_PROGRAM, become_gateway);
	err = err
		      ?: or_errno(setsockopt(helper->socket, SOL_SOCKET, SO_SNDTIMEO, &patience,
					     sizeof(patience)));
	err = err
		      ?: or_errno(setsockopt(helper->socket, SOL_SOCKET, SO_RCVTIMEO, &patience,
					     sizeof(patience)));
	return err ? report_errno(err, "cannot start the gateway") : 0;
}

int gateway_process_start(void)
{
	return gateway_process_fork(&gateway.helper);
}

void gateway_process_adopt(int socket)
{
	gateway.helper = (struct helper){NOT_OUR_CHILD, socket};
}

bool gateway_process_was_started(void)
{
	return gateway.helper.pid;
}

bool gateway_process_has_gone(void)
{
	return gateway.has_gone;
}

/* If it still runs, this ends it, and with it every connection. */
static int give_up(void)
{
	gateway.has_gone = true;
	shutdown(gateway.helper.socket, SHUT_RDWR);
	return -ENETDOWN;
}

static int receive(struct gateway_report *report, struct buffer *text, int flags)
{
	buffer_set_length(text, 0);
	struct iovec parts[] = {{report, sizeof(*report)},
				{buffer_reserve(text, MAX_GATEWAY_TEXT), MAX_GATEWAY_TEXT}};
	struct msghdr message = {.msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts)};
	const int size = or_errno(TEMP_FAILURE_RETRY(recvmsg(gateway.helper.socket, &message, flags)));
	if (size == -EAGAIN && flags)
		return size;
	if (size < (int)sizeof(*report))
		return give_up();
	buffer_set_length(text, size - sizeof(*report));
	return 0;
}

static void on_readable(struct io_op *op, int events UNUSED)
{
	struct gateway_report report;
	AUTO_BUFFER struct buffer text = {0};
	int err = 0;
	for (int i = 0; i < REPORTS_PER_TURN && !(err = receive(&report, &text, MSG_DONTWAIT)); i++)
		gateway.hear(&report, text.data);
	if (err == -ENETDOWN)
		gateway.hear(NULL, NULL);
	else
		reactor_start(gateway.reactor, op);
}

void gateway_process_listen(struct reactor *reactor,
			    void (*hear)(const struct gateway_report *report, const char *text))
{
	gateway.reactor = reactor;
	gateway.hear = hear;
	gateway.readable =
		(struct io_op){IO_POLL, gateway.helper.socket, .events = POLLIN, .done = on_readable};
	reactor_start(reactor, &gateway.readable);
}

void gateway_process_stop(void)
{
	if (!gateway.helper.pid)
		return;
	if (gateway.reactor)
		reactor_cancel(gateway.reactor, &gateway.readable);
	/* A confined supervisor cannot kill one that is stuck, so it must not wait for that. */
	shutdown(gateway.helper.socket, SHUT_WR);
	const bool is_leaving = !gateway.has_gone &&
				poll(&(struct pollfd){gateway.helper.socket, 0, 0}, 1, EXIT_PATIENCE_MS) > 0;
	close(gateway.helper.socket);
	if (gateway.helper.pid != NOT_OUR_CHILD)
		waitpid(gateway.helper.pid, NULL, is_leaving ? 0 : WNOHANG);
	gateway = (typeof(gateway)){0};
}

int gateway_send(struct gateway_order order, const char *text, const int *fds, size_t fd_count)
{
	if (!gateway.helper.pid || gateway.has_gone)
		return -ENETDOWN;
	AUTO_BUFFER struct buffer message = {0};
	buffer_add(&message, &order, sizeof(order));
	buffer_add_text(&message, text);
	const int err =
		send_fds(gateway.helper.socket, (struct iovec){message.data, message.length}, fds, fd_count);
	return err == -EAGAIN || err == -EPIPE || err == -ECONNRESET ? give_up() : err;
}

int gateway_await_answer(struct buffer *text)
{
	for (struct gateway_report report; !receive(&report, text, 0); gateway.hear(&report, text->data))
		if (report.kind == GATEWAY_READY || report.kind == GATEWAY_FAILED)
			return report.kind == GATEWAY_READY ? 0 : -EINVAL;
	return -ENETDOWN;
}
