/*
 * How a running sandbox is applied. Its supervisor may not write the host's files, so another process does:
 * `trapbox apply`, or the door. That *holds* the supervisor, which serves nothing else meanwhile, and gives
 * it orders on a byte stream. Each but the last gets one reply.
 */
#pragma once

#include "vfs/review/apply.h"

/* Of all that is in this file, and of the bytes that it names. */
#define HOLD_VERSION 1

/* The steps are those of struct apply_owner. */
enum hold_order {
	HOLD_BEGIN = 1,    /* replies with store_export(), and 1 if folders may be renamed */
	HOLD_COPY_FOLDERS, /* with their ids */
	HOLD_RECORD_MOVES, /* with store_export_moves() */
	HOLD_SETTLE,       /* with receipts */
	HOLD_RELEASE,      /* with a struct sent_outcome, and lines */
};

struct hold_outcome {
	struct sent_outcome {
		int32_t err;
		uint32_t is_refused;
		uint64_t count, listed[GROUP_COUNT];
	} sent;
	struct strings said;
};

/* `word` is an order, or in a reply its result. A negative one comes with lines. These two block. */
int hold_send(int fd, int word, const struct buffer *bytes);
int hold_receive(int fd, int *word, struct buffer *bytes);

void hold_add_lines(struct buffer *bytes, const struct strings *lines);
void hold_take_lines(const struct buffer *bytes, size_t start, struct strings *lines);

/* held.c, the supervisor's side. Obeys until it is released, or gives EPIPE if the holder has gone. */
int hold_obey(int in_fd, int out_fd, struct apply_owner *owner, struct hold_outcome *outcome);

/* holder.c, the other. */
struct review;
/* `review` has been opened with STORE_UNREAD. With no request, only tidies up after an apply that was cut
 * short. Reports what fails. */
int hold_apply(int fd, struct review *review, const struct apply_request *request,
	       struct apply_result *result);
void hold_release(int fd, int err, const struct apply_result *result, const struct strings *said);
