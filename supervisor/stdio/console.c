#include "supervisor/stdio/console.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/message.h"
#include "emulation/core/fd/descriptors.h"
#include "emulation/files/output_meter.h"
#include "supervisor/stdio/pump.h"
#include "supervisor/stdio/relay_pipe.h"
#include "supervisor/stdio/user_terminal.h"
#include "vfs/fs/devices/devices.h"

/* Nothing announces that a running job was brought to the foreground, or that the guest has begun to read. */
#define RECHECK_MS 25
#define SUSPEND_KEY_MS 5000

/* What a guest may change on a shared terminal. Not the keys: it could make any key signal our neighbours. */
#define MIRRORED_INPUT (ICRNL | INLCR | IGNCR | IXON)
#define MIRRORED_OUTPUT (OPOST | ONLCR)
#define MIRRORED_LOCAL (ICANON | ECHO | ECHONL | ISIG | IEXTEN)

struct console {
	struct sandbox *sandbox;
	struct console_options options;
	struct user_terminal terminal;
	int master, slave;
	struct termios first_modes, modes; /* the pty's */
	bool in_foreground;
	unsigned loans;

	struct pump output;
	struct io_op key_wait, room_wait;
	struct timer recheck;
	bool line_was_offered;
	char keys[2 * TERMINAL_INPUT_BYTES];
	size_t key_count;
	uint64_t suspend_key_ms;
	bool saw_interrupt_key;
};

static bool is_shared(const struct console *console)
{
	return console->modes.c_lflag & EXTPROC;
}

static bool guest_changed_modes(const struct console *console)
{
	return !same_modes(&console->modes, &console->first_modes);
}

static void mirror_flags(tcflag_t *flags, tcflag_t source, tcflag_t mask)
{
	*flags = (*flags & ~mask) | (source & mask);
}

static void wait_for(struct console *console, struct io_op *op)
{
	if (op->state == IO_IDLE && console->master >= 0)
		reactor_start(console->sandbox->reactor, op);
}

static void recheck_soon(struct console *console)
{
	timer_arm(console->sandbox->reactor, &console->recheck, RECHECK_MS);
}

static void send_keys(struct console *console)
{
	int written = or_errno(write(console->master, console->keys, console->key_count));
	if (written > 0) {
		console->key_count -= written;
		memmove(console->keys, console->keys + written, console->key_count);
	}
	wait_for(console, console->key_count ? &console->room_wait : &console->key_wait);
}

static void apply_modes(struct console *console)
{
	struct user_terminal *terminal = &console->terminal;
	struct termios modes;
	if (!console->in_foreground || user_terminal_own_modes(terminal, &modes))
		return;
	if (!is_shared(console)) {
		console->key_count += user_terminal_take_lines(terminal, console->keys + console->key_count,
							       sizeof(console->keys) - console->key_count);
		make_raw(&modes);
		if (console->key_count)
			send_keys(console);
	} else if (guest_changed_modes(console)) {
		mirror_flags(&modes.c_iflag, console->modes.c_iflag, MIRRORED_INPUT);
		mirror_flags(&modes.c_oflag, console->modes.c_oflag, MIRRORED_OUTPUT);
		mirror_flags(&modes.c_lflag, console->modes.c_lflag, MIRRORED_LOCAL);
		modes.c_cc[VMIN] = 1;
		modes.c_cc[VTIME] = 0;
	} else {
		user_terminal_restore_modes(terminal);
		return;
	}
	/* A shell in the guest has begun job control. Natively Ctrl-C would no longer reach our caller. */
	if (console->options.is_stdin && tcgetpgrp(console->master) != console->sandbox->init_pid)
		user_terminal_take_foreground(terminal);
	user_terminal_set_modes(terminal, &modes);
}

static void hang_up(void *owner)
{
	struct console *console = owner;
	struct reactor *reactor = console->sandbox->reactor;
	timer_disarm(reactor, &console->recheck);
	reactor_cancel(reactor, &console->key_wait);
	reactor_cancel(reactor, &console->room_wait);
	pump_close(&console->output);
	close_fd(&console->master);
}

static void on_room(struct io_op *op, int result UNUSED)
{
	send_keys(CONTAINER_OF(op, struct console, room_wait));
}

/* An empty read tries for the lock that a waiting reader holds. */
static bool guest_is_reading(const struct console *console)
{
	char none;
	return or_errno(read(console->slave, &none, 0)) == -EAGAIN;
}

/* On a shared terminal, what is typed may be meant for a pager, a password prompt or the next command. */
static bool keys_are_for_guest(struct console *console)
{
	struct termios modes;
	if (!is_shared(console) || tcgetattr(console->terminal.stream.fd, &modes))
		return true;
	if ((modes.c_lflag ^ console->modes.c_lflag) & (ICANON | ECHO))
		return false;
	if (!(modes.c_lflag & ICANON))
		return guest_changed_modes(console) || console->options.is_stdin;
	/* EXTPROC keeps no line ends, so the pty is given one line at a time. */
	if (poll(&(struct pollfd){.fd = console->slave, .events = POLLIN}, 1, 0) > 0)
		return false;
	if (guest_is_reading(console))
		return true;
	/* A guest that polls cannot be seen waiting. It gets a line that nobody else has taken. */
	bool unclaimed = console->line_was_offered;
	console->line_was_offered = true;
	return unclaimed && (console->options.is_stdin || guest_changed_modes(console));
}

static void on_keys(struct io_op *op, int events)
{
	struct console *console = CONTAINER_OF(op, struct console, key_wait);
	if (events < 0 || (events & (POLLHUP | POLLERR))) {
		hang_up(console);
		return;
	}
	if (console->key_count)
		return;
	if (console->loans || !user_terminal_is_ours(&console->terminal) || !keys_are_for_guest(console)) {
		recheck_soon(console);
		return;
	}
	console->line_was_offered = false;
	int count = user_stream_read(&console->terminal.stream, console->keys, sizeof(console->keys));
	if (count < 0 && count != -EAGAIN) {
		recheck_soon(console);
		return;
	}
	if (count == 0 && (console->modes.c_lflag & ICANON))
		console->keys[count++] = (char)console->modes.c_cc[VEOF];
	console->key_count = MAX(count, 0);
	if (has_key(&console->first_modes, VSUSP, console->keys, console->key_count))
		console->suspend_key_ms = monotonic_ms();
	console->saw_interrupt_key |=
		has_key(&console->first_modes, VINTR, console->keys, console->key_count);
	send_keys(console);
}

void console_refresh(struct console *console)
{
	if (console->master < 0 || console->loans)
		return;
	bool was_in_foreground = console->in_foreground;
	console->in_foreground = user_terminal_is_ours(&console->terminal);
	if (!console->in_foreground) {
		recheck_soon(console);
		return;
	}
	if (!was_in_foreground) {
		apply_modes(console);
		console_resize(console);
	}
	if (!console->key_count)
		wait_for(console, &console->key_wait);
}

static void on_recheck(struct timer *timer)
{
	console_refresh(CONTAINER_OF(timer, struct console, recheck));
}

static bool adds_carriage_returns(int terminal_fd)
{
	struct termios modes;
	return tcgetattr(terminal_fd, &modes) == 0 && (modes.c_oflag & OPOST) && (modes.c_oflag & ONLCR);
}

/* The master is in packet mode: each read begins with a byte that tells output from news of the pty. */
static size_t filter_output(void *owner, char *data, size_t size)
{
	struct console *console = owner;
	if (data[0] & TIOCPKT_IOCTL) {
		tcgetattr(console->master, &console->modes);
		if (user_terminal_is_ours(&console->terminal))
			apply_modes(console);
	}
	bool drops_returns = size > 2 && adds_carriage_returns(console->terminal.stream.fd);
	size_t kept = 0;
	for (size_t i = 1; i < size; i++)
		if (!(drops_returns && data[i] == '\r' && i + 1 < size && data[i + 1] == '\n'))
			data[kept++] = data[i];
	return output_meter_take(console->sandbox, kept);
}

static int set_first_modes(struct console *console)
{
	bool has_both = console->options.is_stdin && console->options.is_stdout;
	bool in_foreground = user_terminal_is_ours(&console->terminal);
	struct termios modes;
	int err = user_terminal_own_modes(&console->terminal, &modes);
	/* The modes of the moment may be those of the shell's line editor, or of a pager further on. */
	tcflag_t cooked = ICANON | ECHO;
	if (!err && !(has_both && in_foreground) && (modes.c_lflag & cooked) != cooked) {
		err = or_errno(tcgetattr(console->master, &modes));
		modes.c_iflag |= IUTF8;
	}
	if (err)
		return err;
	mirror_flags(&modes.c_lflag, has_both && getpgrp() == getpid() ? 0 : EXTPROC, EXTPROC);
	err = or_errno(tcsetattr(console->master, TCSANOW, &modes))
		      ?: or_errno(tcgetattr(console->master, &console->modes));
	console->first_modes = console->modes;
	return err;
}

/* So that ttyname() and /proc/self/fd lead to the pty's name in /dev/pts. */
static int open_own_slave(struct console *console)
{
	struct vfs *vfs = &console->sandbox->vfs;
	unsigned number;
	int err = or_errno(ioctl(console->master, TIOCGPTN, &number));
	struct vfs_walk walk = {
		.user = &(struct vfs_user){.privileged = true}, .root = vfs->root, .start = vfs->root};
	struct vfs_node *node;
	struct vfs_opened slave;
	err = err ?: terminal_open(vfs, makedev(PTS_MAJOR, number), O_RDWR | O_NONBLOCK, &slave);
	if (err)
		return err;
	console->slave = slave.fd;
	/* Inside another sandbox there is no view here, and the outer supervisor does this. */
	if (!vfs->root)
		return 0;
	return vfs_walk(&walk, short_printf("/dev/pts/%u", number).text, false, &node)
		       ?: guest_file_add_node(console->sandbox, slave.id, node);
}

static int open_pty(struct console *console)
{
	struct vfs_opened master;
	int err = terminal_create(&console->sandbox->vfs, O_RDWR | O_NONBLOCK, &master);
	if (err)
		return err;
	console->master = master.fd;
	err = or_errno(ioctl(master.fd, TIOCSPTLCK, &(int){0})) ?: open_own_slave(console);
	return err ?: set_first_modes(console) ?: or_errno(ioctl(master.fd, TIOCPKT, &(int){1}));
}

static int open_output(struct console *console)
{
	struct pump *output = &console->output;
	output->from.fd = copy_above_stdio(console->master);
	output->to.fd = copy_above_stdio(console->terminal.stream.fd);
	output->to.kind = console->terminal.stream.kind;
	return MIN(MIN(output->from.fd, output->to.fd), 0);
}

int console_open(struct sandbox *sandbox, struct console_options options, struct console **opened)
{
	struct console *console = NEW(struct console);
	*console = (struct console){.sandbox = sandbox, .options = options, .master = -1, .slave = -1};
	console->recheck.fire = on_recheck;
	console->output = (struct pump){.reactor = sandbox->reactor,
					.from.fd = -1,
					.to.fd = -1,
					.filter = filter_output,
					.ended = hang_up,
					.owner = console};
	int err = user_terminal_open(&console->terminal, options.terminal_fd);
	err = err ?: open_pty(console) ?: open_output(console);
	if (err) {
		console_close(console);
		return err;
	}
	console->key_wait = (struct io_op){
		.kind = IO_POLL, .fd = console->terminal.stream.fd, .events = POLLIN, .done = on_keys};
	console->room_wait =
		(struct io_op){.kind = IO_POLL, .fd = console->master, .events = POLLOUT, .done = on_room};
	console_resize(console);
	*opened = console;
	return 0;
}

int console_open_slave(const struct console *console)
{
	return reopen_fd(console->slave, O_RDWR);
}

void console_start(struct console *console)
{
	pump_start(&console->output);
	console_refresh(console);
}

void console_drain(struct console *console, int stop_fd, int patience_ms)
{
	/* With no guest left, the keyboard's signals are for us. */
	console_lend(console);
	pump_drain(&console->output, stop_fd, patience_ms);
}

void console_close(struct console *console)
{
	/* Only TIOCSTI could hand it back to the user's shell. */
	if (unread_bytes(console->slave) && console->options.is_stdin)
		notice("dropped what was typed and the command did not read");
	hang_up(console);
	close_fd(&console->slave);
	user_terminal_close(&console->terminal);
	free(console);
}

void console_resize(struct console *console)
{
	struct winsize size;
	if (ioctl(console->terminal.stream.fd, TIOCGWINSZ, &size) == 0)
		ioctl(console->master, TIOCSWINSZ, &size);
}

bool console_pass_signal(struct console *console, int signal)
{
	bool keyboard_signals = is_shared(console) || console->loans;
	return keyboard_signals && user_terminal_is_ours(&console->terminal) &&
	       tcgetpgrp(console->master) > 0 && ioctl(console->master, TIOCSIG, signal) == 0;
}

bool console_saw_suspend_key(struct console *console)
{
	bool saw = console->suspend_key_ms && monotonic_ms() - console->suspend_key_ms < SUSPEND_KEY_MS;
	console->suspend_key_ms = 0;
	return saw;
}

bool console_saw_interrupt_key(const struct console *console)
{
	return console->saw_interrupt_key;
}

void console_lend(struct console *console)
{
	pump_pause(&console->output);
	console->loans++;
	console->in_foreground = false;
	user_terminal_give_back(&console->terminal);
}

void console_take_back(struct console *console)
{
	if (--console->loans == 0 && console->master >= 0)
		pump_start(&console->output);
	console_refresh(console);
}
