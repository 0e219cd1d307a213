/* The control protocol's framing, for both of its ends, and the conversions of the bytes in its messages. */
#pragma once

#include "base/buffer.h"
#include "proto/control.pb-c.h"

#define CONTROL_VERSION 1
#define FRAME_HEADER_BYTES 4
#define FRAME_MAX_BYTES (1 << 20)
#define FRAME_TOO_LONG "a frame holds at most 1 MiB"
#define FRAME_NOT_A_REQUEST "the frame is not a Request"
#define HELLO_COMES_FIRST "Hello is the first request, and only that"
/* Of the data in one Output. */
#define CHUNK_BYTES (256 << 10)
/* From this size on, a Copy passes a file's descriptor in place of its contents. */
#define PASSED_FILE_BYTES (1 << 20)
#define INPUT_WINDOW_BYTES (1 << 20)

/* A Request or a Response whose body is `field`, whose name in capitals is `NAME`. */
#define REQUEST(NAME, field, ...)                                                    \
	(&(Trapbox__Request){PROTOBUF_C_MESSAGE_INIT(&trapbox__request__descriptor), \
			     .body_case = TRAPBOX__REQUEST__BODY_##NAME, .field = (__VA_ARGS__)})
#define RESPONSE(NAME, field, ...)                                                     \
	(&(Trapbox__Response){PROTOBUF_C_MESSAGE_INIT(&trapbox__response__descriptor), \
			      .body_case = TRAPBOX__RESPONSE__BODY_##NAME, .field = (__VA_ARGS__)})
/* A message of type Trapbox__TYPE with these fields, good until the end of the block. */
#define MESSAGE(Type, type, ...) \
	(&(Trapbox__##Type){PROTOBUF_C_MESSAGE_INIT(&trapbox__##type##__descriptor), __VA_ARGS__})
#define EMPTY MESSAGE(Empty, empty)
#define ERROR_KIND(NAME) TRAPBOX__ERROR__KIND__##NAME

/* Appends its bytes, with no header. */
void message_pack(struct buffer *out, const ProtobufCMessage *message);
void frame_add(struct buffer *out, const ProtobufCMessage *message);
uint32_t frame_length(const void *header);

/* Waits for that many bytes, which replace those in `out`. EPIPE at the end of the stream. */
int read_exactly(int fd, struct buffer *out, size_t size);
/* For a blocking reader. Takes no byte past the frame. EPIPE at the end of the stream. A frame that is too
 * long is skipped, with EMSGSIZE. */
int frame_read(int fd, struct buffer *frame);

/* Reports a version that is not ours. */
int hello_check_version(const Trapbox__Hello *hello);

/* For what the unpack functions give. */
void message_free(void *message_pointer);
#define AUTO_MESSAGE CLEANUP(message_free)

/* Protobuf's strings must be UTF-8. This escapes `text`, which may be NULL, and keeps its first 4 KiB. */
char *text_for_client(const char *text);
/* The same for each line, with newlines between them. */
char *lines_for_client(const struct strings *lines);
/* `message` is escaped already; with none, the errno speaks. */
void frame_add_error(struct buffer *out, uint64_t id, Trapbox__Error__Kind kind, int err,
		     const char *message);

/* These two block. */
void frame_write_error(int fd, uint64_t id, Trapbox__Error__Kind kind, int err, const char *message);
int frame_write_response(int fd, uint64_t id, Trapbox__Response *response);

/* These borrow. */
ProtobufCBinaryData bytes_of_text(const char *text);
ProtobufCBinaryData *bytes_of_strings(char *const *items, size_t count); /* the array is the caller's */
/* A copy; NULL if there is a NUL in the bytes. */
char *text_of_bytes(ProtobufCBinaryData bytes);
/* Copies each. EINVAL if one has a NUL in it. */
int strings_of_bytes(struct strings *strings, const ProtobufCBinaryData *items, size_t count);
