/* The files on a child's stdio. The trapbox inside holds them, so each request travels there and back. */
#include "emulation/core/fd/descriptors.h"
#include "emulation/core/memory.h"
#include "supervisor/nesting/child_parts.h"

static void ask_trapbox_inside(struct stream_file *file)
{
	struct child_stream *stream = CONTAINER_OF(file, struct child_stream, file);
	Trapbox__ChildNews__FileRequest request = {
		.base = PROTOBUF_C_MESSAGE_INIT(&trapbox__child_news__file_request__descriptor),
		.stream = stream - stream->child->streams,
		.operation = file->request.operation,
		.whence = file->request.whence,
		.offset = file->request.offset,
		.data = {file->request.size, (uint8_t *)file->data},
	};
	Trapbox__ChildNews news = TRAPBOX__CHILD_NEWS__INIT;
	news.file_request = &request;
	if (!news_send(&stream->child->news, &news, true))
		stream_file_answer(file, &(struct file_answer){.result = -EIO});
}

/* Whatever the order says, it can mislead only the child. */
int child_streams_take_order(const struct call *call, struct child *child)
{
	struct child_file order;
	int err = guest_read(call, call->args[4], &order, sizeof(order));
	if (err || order.stream >= ARRAY_SIZE(child->streams))
		return err ?: -EINVAL;
	struct child_stream *stream = &child->streams[order.stream];
	if (call->args[3] == ORDER_ANSWER_FILE) {
		order.answer.size = MIN(order.answer.size, MAX_FILE_REQUEST_BYTES);
		AUTO_FREE char *data = xresize(NULL, order.answer.size + 1, 1);
		if (order.answer.size &&
		    guest_read(call, (uintptr_t)order.answer.data, data, order.answer.size))
			order.answer.result = -EIO;
		order.answer.data = data;
		stream_file_answer(&stream->file, &order.answer);
		return 0;
	}
	struct descriptor pipe;
	err = descriptor_find(call->task, order.pipe, &pipe);
	if (err || stream->file.sandbox || !S_ISFIFO(pipe.host.st_mode))
		return err ?: -EINVAL;
	*stream = (struct child_stream){{.ask = ask_trapbox_inside, .is_input = order.is_input}, child};
	stream_file_add(&stream->file, &child->sandbox, file_id_of(&pipe.host));
	return 0;
}

void child_streams_close(struct child *child)
{
	for (size_t i = 0; i < ARRAY_SIZE(child->streams); i++)
		stream_file_remove(&child->streams[i].file);
}
