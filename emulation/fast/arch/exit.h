/* The registers of a task in the fast path. Its edges are what comes before and after the body. */
#pragma once

#include "emulation/fast/sites.h"
#include "guest/fast_frame.h"

uint64_t frame_of_body(const registers *values);
uint64_t frame_at_edge(const registers *values);
/* These two are for the places `tried` and `closing` of the layout. */
bool has_taken_frame(const registers *values);
int fd_about_to_be_closed(const registers *values);
/* Puts it at the site, about to make the call. */
void restore_from_frame(const struct task *task, const struct fast_frame *frame, registers *values);
/* Puts it where it was about to go on. */
void leave_edge(const struct task *task, bool is_at_entry, registers *values);
