/* The supervisor's side of the descriptor channel; see guest/channel.h. */
#pragma once

#include "base/helper.h"
#include "emulation/core/call.h"
#include "guest/channel.h"

struct channel {
	int sender, receiver; /* the guests have copies of `receiver` */
	struct file_id id;
	pid_t last_recipient;
};

/* Without one, descriptors go the slow way. */
void channel_start(struct sandbox *sandbox);
void channel_destroy(struct sandbox *sandbox);

bool call_asks_for_channel(const struct call *call);
/* Then it must not be declined once it has been done, and its fourth argument is no hint. */
bool marked_open_has_effects(const struct call *call);
/* For a call that asks: whether channel_send() may be used. Gives the process the socket if it lacks it. */
bool channel_is_ready(const struct call *call);
/* Whether descriptors that were sent have not been fetched yet. */
bool channel_has_unread(const struct sandbox *sandbox);
/* Gives CHANNEL_SENT or CHANNEL_DECLINED. */
int channel_send(const struct call *call, const int *fds, size_t count);
/* The task will not fetch what may be waiting for it. */
void channel_recall(const struct task *task);

/* As the hooks `fd_is_hidden` and `fd_to_give_up`. */
bool is_hidden_socket(const struct task *task, int fd, const struct stat *st);
int find_hidden_socket(struct task *task);
