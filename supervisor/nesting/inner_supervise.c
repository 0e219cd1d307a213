/* The loop of a trapbox inside a sandbox: news of the child, signals for it, and its stdio. */
#include <poll.h>
#include <sys/wait.h>

#include "base/message.h"
#include "emulation/files/output_meter.h"
#include "emulation/limits/limits.h"
#include "emulation/process/command.h"
#include "supervisor/nesting/inner.h"
#include "supervisor/nesting/news.h"
#include "supervisor/policy/limit_options.h"
#include "supervisor/stdio/forwarding.h"
#include "supervisor/stdio/relay.h"

#define READ_BYTES (64 << 10)

struct loop {
	struct inner *inner;
	struct guest_stdio stdio;
	struct forwarding signals;
	struct buffer unread;
	Trapbox__ChildNews **questions; /* that await the user */
	size_t question_count;
	bool has_ordered_end, is_over;
};

static void take_outcome(struct loop *loop, const Trapbox__ChildOutcome *outcome)
{
	struct sandbox *sandbox = loop->inner->sandbox;
	struct limits *limits = limits_of(sandbox);
	for (size_t i = 0; i < outcome->n_messages; i++)
		notice("%s", outcome->messages[i]);
	for (size_t i = 0; i < MIN(outcome->n_limits, LIMIT_COUNT); i++)
		limits->values[i] = i == LIMIT_OUTPUT ? limits->values[i] : outcome->limits[i];
	if (!sandbox->ended) {
		sandbox->command_has_ended = outcome->command_has_ended;
		sandbox->end_signal = outcome->end_signal;
		limits->ending_limit = outcome->ending_limit;
		if (outcome->end_reason)
			sandbox_end_for(sandbox, child_end_reasons[end_reason_index(outcome->end_reason)],
					outcome->exit_status);
		sandbox_end(sandbox, outcome->exit_status);
	}
	sandbox->command_pid = outcome->command_pid;
	leftovers_of(sandbox)->killed = outcome->killed_leftovers;
	output_meter_of(sandbox)->bytes += outcome->output_bytes;
	limits->refusing_limits = outcome->refusing_limits;
	limits->peak_memory = outcome->peak_memory;
	limits->ended_user_ns = outcome->user_ns;
	limits->ended_system_ns = outcome->system_ns;
	audit_take_from_child(loop->inner->audit, outcome->program_sha256, outcome->mechanisms,
			      outcome->n_mechanisms);
	loop->is_over = true;
}

static void answer_questions(struct loop *loop)
{
	for (size_t i = 0; i < loop->question_count;) {
		Trapbox__ChildNews *news = loop->questions[i];
		const struct event event = news_to_event(news->event);
		const enum answer answer = event_ask(loop->inner->sandbox, &event);
		if (answer == ANSWER_PENDING) {
			i++;
			continue;
		}
		inner_give_order(loop->inner, answer == ANSWER_YES ? ORDER_GRANT : ORDER_DENY,
				 news->question);
		trapbox__child_news__free_unpacked(news, NULL);
		loop->questions[i] = loop->questions[--loop->question_count];
	}
}

static void serve_file_request(struct loop *loop, const Trapbox__ChildNews__FileRequest *asked)
{
	struct relay *relay = guest_stdio_file_relay(&loop->stdio, asked->stream);
	const struct file_request request = {asked->operation, asked->whence, asked->offset, asked->data.len};
	struct child_file order = {.stream = asked->stream, .answer.result = -EBADF};
	if (relay)
		order.answer = relay_serve(relay, &request, asked->data.data);
	inner_give_order(loop->inner, ORDER_ANSWER_FILE, (uintptr_t)&order);
}

static int add_files(const struct loop *loop)
{
	for (unsigned stream = 0; stream <= STDERR_FILENO; stream++) {
		const struct relay *relay = guest_stdio_file_relay(&loop->stdio, stream);
		struct child_file order = {stream, loop->stdio.fds[stream],
					   .is_input = relay && !relay->is_output};
		int err = relay ? inner_give_order(loop->inner, ORDER_ADD_FILE, (uintptr_t)&order) : 0;
		if (err)
			return report_errno(err, "cannot give the command its files");
	}
	return 0;
}

static void take_news(struct loop *loop, Trapbox__ChildNews *news)
{
	if (news->event && news->has_question) {
		APPEND(loop->questions, loop->question_count) = news;
		return;
	}
	if (news->event) {
		const struct event event = news_to_event(news->event);
		event_tell(loop->inner->sandbox, &event);
	}
	if (news->file_request)
		serve_file_request(loop, news->file_request);
	if (news->outcome)
		take_outcome(loop, news->outcome);
	trapbox__child_news__free_unpacked(news, NULL);
}

static void read_news(struct loop *loop)
{
	struct buffer *unread = &loop->unread;
	int size = or_errno(read(loop->inner->grant.news, buffer_reserve(unread, READ_BYTES), READ_BYTES));
	if (size <= 0 && size != -EAGAIN) {
		report_error("lost touch with the sandbox");
		sandbox_end(loop->inner->sandbox, EXIT_TRAPBOX_ERROR);
		loop->is_over = true;
	}
	buffer_set_length(unread, unread->length + MAX(size, 0));
	size_t offset = 0;
	for (Trapbox__ChildNews *news; (news = news_take(unread, &offset));)
		take_news(loop, news);
	buffer_drop_front(unread, offset);
}

static int signal_command(struct forwarding *forwarding, int signal, bool to_group)
{
	return inner_give_order(CONTAINER_OF(forwarding, struct loop, signals)->inner,
				to_group ? ORDER_SIGNAL_GROUP : ORDER_SIGNAL, signal);
}

static void order_end(struct loop *loop)
{
	if (!loop->has_ordered_end)
		inner_give_order(loop->inner, ORDER_END, end_reason_index(loop->inner->sandbox->end_reason));
	loop->has_ordered_end = true;
}

/* Init is killed when the child ends, or exits with 0. Any other status is an errno from before its exec. */
static void reap_init(struct loop *loop, int flags)
{
	struct sandbox *sandbox = loop->inner->sandbox;
	int status;
	if (sandbox->init_pid <= 0 || waitpid(sandbox->init_pid, &status, flags) != sandbox->init_pid)
		return;
	sandbox->init_pid = 0;
	if (WIFEXITED(status) && WEXITSTATUS(status) && WEXITSTATUS(status) != EXIT_TRAPBOX_ERROR)
		report_errno(WEXITSTATUS(status), "cannot start the sandbox");
	order_end(loop);
}

static void run_loop(struct loop *loop)
{
	struct sandbox *sandbox = loop->inner->sandbox;
	struct reactor *reactor = sandbox->reactor;
	while (!loop->is_over) {
		if (sandbox->ended)
			order_end(loop);
		struct pollfd fds[] = {{loop->inner->grant.news, POLLIN, 0},
				       {loop->signals.fd, POLLIN, 0},
				       {reactor->fd, POLLIN, 0}};
		if (poll(fds, ARRAY_SIZE(fds), reactor_timeout(reactor)) < 0)
			continue;
		if (fds[0].revents)
			read_news(loop);
		if (fds[1].revents && forwarding_take(&loop->signals))
			reap_init(loop, WNOHANG);
		reactor_dispatch(reactor, fds[2].revents);
		answer_questions(loop);
	}
}

static void start(struct loop *loop)
{
	struct inner *inner = loop->inner;
	struct sandbox *sandbox = inner->sandbox;
	const Trapbox__Policy *policy = inner->view->policy;
	limits_of(sandbox)->values[LIMIT_OUTPUT] =
		policy->max_output == POLICY_UNLIMITED ? 0 : policy->max_output;
	limits_start_output(sandbox);
	sandbox->relays_files = inner->grant.is_proxied;
	loop->signals = (struct forwarding){sandbox, &loop->stdio,
					    inner->is_long_lived ? NULL : signal_command, .fd = -1};
	sandbox->init_pid = guest_stdio_open(&loop->stdio, sandbox)
				    ?: add_files(loop) ?: forwarding_open(&loop->signals) ?: inner_launch(inner, &loop->stdio);
	close_fd(&inner->grant.loader);
	if (sandbox->init_pid < 0)
		sandbox_end(sandbox, EXIT_TRAPBOX_ERROR);
	else
		guest_stdio_start(&loop->stdio);
	group_witness_start(&loop->signals.witness, true);
}

int inner_supervise(struct inner *inner)
{
	struct sandbox *sandbox = inner->sandbox;
	struct loop loop = {.inner = inner};
	start(&loop);
	run_loop(&loop);
	loop.has_ordered_end = true;
	reap_init(&loop, 0);
	const bool lost_output = guest_stdio_close(&loop.stdio) < 0;
	forwarding_close(&loop.signals);
	buffer_free(&loop.unread);
	while (loop.question_count)
		trapbox__child_news__free_unpacked(loop.questions[--loop.question_count], NULL);
	free(loop.questions);
	if (sandbox->end_reason)
		return sandbox->end_status;
	const int status = sandbox->exit_status;
	return lost_output && (status == 0 || status == 128 + SIGPIPE) ? EXIT_TRAPBOX_ERROR : status;
}
