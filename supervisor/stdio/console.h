/*
 * A pty of the sandbox's own that mirrors the user's terminal, which the guest never holds.
 *
 * As a job of its own with the terminal on stdin and stdout, trapbox makes the terminal *raw*, and the pty
 * does the editing, echo and signals. In a pipeline or a script the terminal is *shared* with other programs,
 * so it keeps those jobs, and its modes change only when the guest changes the pty's. The pty is then in
 * EXTPROC mode, where it leaves input alone and tells us of each change.
 */
#pragma once

#include "emulation/core/sandbox.h"

struct console;

struct console_options {
	int terminal_fd;
	bool is_stdin, is_stdout;
};

int console_open(struct sandbox *sandbox, struct console_options options, struct console **opened);
/* A new description of the pty, for the guest. */
int console_open_slave(const struct console *console);
void console_start(struct console *console);
/* Lends the terminal, and writes out what is waiting as pump_drain() does. */
void console_drain(struct console *console, int stop_fd, int patience_ms);
void console_close(struct console *console);

void console_resize(struct console *console);
/* Passes on SIGINT, SIGQUIT or SIGTSTP as the pty would. False if the keyboard cannot have sent it. */
bool console_pass_signal(struct console *console, int signal);
/* Whether the suspend key has lately gone to the guest as a plain byte. Asking resets it. */
bool console_saw_suspend_key(struct console *console);
/* Whether the interrupt key ever has. */
bool console_saw_interrupt_key(const struct console *console);

/*
 * From one to the other the user's terminal is as we found it, and we neither read nor write it. They nest.
 */
void console_lend(struct console *console);
void console_take_back(struct console *console);
/* Looks again at who has the terminal, as after SIGCONT. */
void console_refresh(struct console *console);
