#include "supervisor/stdio/user_terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/detach.h"

/* Shared with the guardian. */
struct borrowed_modes {
	bool changed;
	struct termios own, applied;
};

bool same_modes(const struct termios *a, const struct termios *b)
{
	return a->c_iflag == b->c_iflag && a->c_oflag == b->c_oflag && a->c_lflag == b->c_lflag &&
	       memcmp(a->c_cc, b->c_cc, sizeof(a->c_cc)) == 0;
}

void make_raw(struct termios *modes)
{
	const tcflag_t line_settings = modes->c_cflag;
	cfmakeraw(modes);
	modes->c_cflag = line_settings;
}

bool has_key(const struct termios *modes, int key, const void *keys, size_t count)
{
	return modes->c_cc[key] != _POSIX_VDISABLE && memchr(keys, modes->c_cc[key], count);
}

/* Unless someone else, such as the user's shell, has set modes since ours. */
static void put_back(int fd, struct borrowed_modes *borrowed)
{
	struct termios now = {0};
	if (borrowed->changed && tcgetattr(fd, &now) == 0 && same_modes(&now, &borrowed->applied))
		tcsetattr(fd, TCSANOW, &borrowed->own);
	borrowed->changed = false;
}

static _Noreturn void guard(int terminal_fd, int pipe_fd, struct borrowed_modes *borrowed)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setpgid(0, 0);
	dup2(terminal_fd, STDOUT_FILENO);
	dup2(pipe_fd, STDIN_FILENO);
	closefrom(STDERR_FILENO);
	char byte;
	if (read(STDIN_FILENO, &byte, 1) == 0)
		put_back(STDOUT_FILENO, borrowed);
	_exit(0);
}

/*
 * No handler runs at SIGKILL, so a process that is not even our child waits for our end of a pipe to close.
 */
static void start_guardian(struct user_terminal *terminal)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC))
		return;
	if (fork_detached() == 0)
		guard(terminal->stream.fd, copy_above_stdio(ends[0]), terminal->borrowed);
	close(ends[0]);
	terminal->guardian_pipe = ends[1];
}

int user_terminal_open(struct user_terminal *terminal, int fd)
{
	*terminal = (struct user_terminal){.guardian_pipe = -1};
	return user_stream_open(&terminal->stream, fd, O_RDWR);
}

void user_terminal_close(struct user_terminal *terminal)
{
	user_terminal_give_back(terminal);
	if (terminal->borrowed)
		munmap(TAKE(terminal->borrowed), sizeof(*terminal->borrowed));
	close_fd(&terminal->guardian_pipe);
	user_stream_close(&terminal->stream);
}

bool user_terminal_is_ours(const struct user_terminal *terminal)
{
	/* Job control holds only for the controlling terminal. */
	pid_t foreground = tcgetpgrp(terminal->stream.fd);
	return foreground < 0 || foreground == getpgrp();
}

int user_terminal_own_modes(const struct user_terminal *terminal, struct termios *modes)
{
	*modes = (struct termios){0};
	if (!terminal->borrowed || !terminal->borrowed->changed)
		return or_errno(tcgetattr(terminal->stream.fd, modes));
	*modes = terminal->borrowed->own;
	return 0;
}

void user_terminal_set_modes(struct user_terminal *terminal, const struct termios *modes)
{
	if (!terminal->borrowed) {
		void *shared = mmap(NULL, sizeof(*terminal->borrowed), PROT_READ | PROT_WRITE,
				    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
		if (shared == MAP_FAILED)
			out_of_memory();
		terminal->borrowed = shared;
		start_guardian(terminal);
	}
	struct borrowed_modes *borrowed = terminal->borrowed;
	struct termios own;
	if (user_terminal_own_modes(terminal, &own))
		return;
	*borrowed = (struct borrowed_modes){.changed = true, .own = own, .applied = *modes};
	tcsetattr(terminal->stream.fd, TCSANOW, modes);
	tcgetattr(terminal->stream.fd, &borrowed->applied);
}

size_t user_terminal_take_lines(struct user_terminal *terminal, char *keys, size_t room)
{
	struct termios modes;
	if (tcgetattr(terminal->stream.fd, &modes) || !(modes.c_lflag & ICANON) ||
	    modes.c_cc[VEOF] == _POSIX_VDISABLE)
		return 0;
	/* From here on the key is a byte like any other. */
	const char end_of_file = (char)modes.c_cc[VEOF];
	modes.c_cc[VEOF] = _POSIX_VDISABLE;
	user_terminal_set_modes(terminal, &modes);
	size_t taken = 0;
	while (taken + 1 < room) {
		int count = user_stream_read(&terminal->stream, keys + taken, room - taken - 1);
		if (count < 0)
			break;
		taken += count;
		if (!count || keys[taken - 1] != '\n')
			keys[taken++] = end_of_file;
	}
	return taken;
}

void user_terminal_restore_modes(struct user_terminal *terminal)
{
	if (terminal->borrowed)
		put_back(terminal->stream.fd, terminal->borrowed);
}

void user_terminal_take_foreground(struct user_terminal *terminal)
{
	pid_t group = getpgrp();
	if (group == getpid() || tcgetpgrp(terminal->stream.fd) != group || setpgid(0, 0))
		return;
	terminal->original_group = group;
	tcsetpgrp(terminal->stream.fd, getpid());
}

void user_terminal_give_back(struct user_terminal *terminal)
{
	user_terminal_restore_modes(terminal);
	if (!terminal->original_group)
		return;
	if (user_terminal_is_ours(terminal))
		tcsetpgrp(terminal->stream.fd, terminal->original_group);
	setpgid(0, terminal->original_group);
	terminal->original_group = 0;
}
