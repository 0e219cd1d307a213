#include "supervisor/audit/questions.h"

#include <sys/socket.h>

#include "base/message.h"
#include "supervisor/audit/asker.h"
#include "supervisor/audit/denials.h"
#include "supervisor/audit/event_json.h"
#include "supervisor/stdio/guest_stdio.h"

struct question {
	enum event_kind kind;
	char *target;
	struct buffer json;
	enum answer answer;
};

struct questions {
	struct sandbox *sandbox;
	int asker;
	struct question list[MAX_QUESTIONS];
	size_t count, answered;
	struct io_op reply;
	char granted;
};

static void put_next(struct questions *questions)
{
	for (; questions->answered < questions->count; questions->answered++) {
		struct question *next = &questions->list[questions->answered];
		guest_stdio_lend_terminal(stdio_of(questions->sandbox));
		if (next->json.length <= MAX_QUESTION_BYTES &&
		    send(questions->asker, next->json.data, next->json.length, MSG_DONTWAIT | MSG_NOSIGNAL) >
			    0) {
			reactor_start(questions->sandbox->reactor, &questions->reply);
			return;
		}
		guest_stdio_reclaim_terminal(stdio_of(questions->sandbox));
		next->answer = ANSWER_NO;
	}
}

static void on_reply(struct io_op *op, int result)
{
	struct questions *questions = CONTAINER_OF(op, struct questions, reply);
	questions->list[questions->answered++].answer =
		result == 1 && questions->granted ? ANSWER_YES : ANSWER_NO;
	guest_stdio_reclaim_terminal(stdio_of(questions->sandbox));
	put_next(questions);
}

int questions_open(struct questions **opened, struct sandbox *sandbox, const char *command,
		   mode_t caller_umask)
{
	int asker = asker_start(command, caller_umask);
	if (asker < 0)
		return report_errno(asker, "--ask");
	struct questions *questions = *opened = NEW(struct questions);
	questions->sandbox = sandbox;
	questions->asker = asker;
	questions->reply = (struct io_op){
		.kind = IO_READ, .fd = asker, .data = &questions->granted, .size = 1, .done = on_reply};
	return 0;
}

static void add_question(struct questions *questions, const struct event *event)
{
	struct buffer json = {0};
	event_line_begin(&json, event);
	event_line_add(&json, "why", event->why);
	AUTO_FREE char *flags = event->flag ? flag_text(event->flag, event->flag_value) : NULL;
	event_line_add(&json, "allow_with", flags);
	const struct process *asker = process_find(questions->sandbox, event->pid);
	if (asker && asker->program) {
		AUTO_BUFFER struct buffer path = {0};
		vfs_path(asker->program, &path);
		event_line_add(&json, "program", path.data);
	}
	event_line_end(&json);
	questions->list[questions->count++] =
		(struct question){event->kind, xstrdup(event->target), json, ANSWER_PENDING};
	if (questions->count == MAX_QUESTIONS)
		notice("--ask: this is question %d, and later ones are answered with no", MAX_QUESTIONS);
}

enum answer questions_ask(struct questions *questions, const struct event *event)
{
	for (size_t i = 0; i < questions->count; i++)
		if (questions->list[i].kind == event->kind && streq(questions->list[i].target, event->target))
			return questions->list[i].answer;
	if (questions->count == MAX_QUESTIONS)
		return ANSWER_NO;
	add_question(questions, event);
	if (questions->answered + 1 == questions->count)
		put_next(questions);
	return questions->list[questions->count - 1].answer;
}

void questions_close(struct questions *questions)
{
	if (!questions)
		return;
	reactor_cancel(questions->sandbox->reactor, &questions->reply);
	close(questions->asker);
	for (size_t i = 0; i < questions->count; i++) {
		free(questions->list[i].target);
		buffer_free(&questions->list[i].json);
	}
	free(questions);
}
