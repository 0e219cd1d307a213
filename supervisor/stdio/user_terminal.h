/*
 * The user's terminal: its modes and its foreground, which we borrow and always give back, even if trapbox
 * is killed. The caller ignores SIGTTOU and SIGTTIN.
 */
#pragma once

#include <termios.h>

#include "supervisor/stdio/user_stream.h"

/* What Linux keeps of keys that nobody has read. */
#define TERMINAL_INPUT_BYTES 4096

struct user_terminal {
	struct user_stream stream;
	struct borrowed_modes *borrowed; /* NULL until the modes are first changed */
	int guardian_pipe;
	pid_t original_group; /* while we have taken the foreground from it; else 0 */
};

int user_terminal_open(struct user_terminal *terminal, int fd);
void user_terminal_close(struct user_terminal *terminal);

/* False while trapbox is a background job, which may neither read the terminal nor change it. */
bool user_terminal_is_ours(const struct user_terminal *terminal);
/* The modes that it has apart from our changes. */
int user_terminal_own_modes(const struct user_terminal *terminal, struct termios *modes);
void user_terminal_set_modes(struct user_terminal *terminal, const struct termios *modes);
/*
 * Call it just before the terminal is made raw, which would turn each Ctrl-D that was typed ahead into a NUL.
 * Reads the finished lines, with those keys put back, and returns their size.
 */
size_t user_terminal_take_lines(struct user_terminal *terminal, char *keys, size_t room);
void user_terminal_restore_modes(struct user_terminal *terminal);
/* Leaves the caller's process group for one of our own, which alone gets the keyboard's signals. */
void user_terminal_take_foreground(struct user_terminal *terminal);
/* Undoes all of the above. */
void user_terminal_give_back(struct user_terminal *terminal);

bool same_modes(const struct termios *a, const struct termios *b);
void make_raw(struct termios *modes);
/* `key` is an index into c_cc. */
bool has_key(const struct termios *modes, int key, const void *keys, size_t count);
