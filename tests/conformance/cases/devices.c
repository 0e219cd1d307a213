/* /dev: the memory devices, the descriptor links and pseudo-terminals. */
#include "case.h"

#include <sys/sysmacros.h>
#include <termios.h>

struct terminal {
	int master, slave;
	char *path;
};

static struct terminal open_terminal(void)
{
	struct terminal terminal = {.master = MUST(posix_openpt(O_RDWR | O_NOCTTY))};
	MUST(grantpt(terminal.master));
	MUST(unlockpt(terminal.master));
	terminal.path = strdup(ptsname(terminal.master));
	terminal.slave = MUST(open(terminal.path, O_RDWR | O_NOCTTY));
	return terminal;
}

/* A terminal may deliver one write in several pieces. */
static char *read_line(int fd)
{
	char *line = calloc(PAGE, 1);
	for (int i = 0; i < PAGE - 1 && !strchr(line, '\n'); i++)
		MUST(read(fd, line + i, 1));
	return line;
}

CASE(dev_memory_devices)
{
	static const char *const paths[] = {"/dev/null", "/dev/zero", "/dev/full", "/dev/urandom",
					    "/dev/random"};
	for (size_t i = 0; i < COUNT_OF(paths); i++) {
		uint64_t bytes[2] = {0};
		heading(paths[i]);
		int fd = TRY(open(paths[i], O_RDWR | O_CREAT | O_TRUNC, 0600));
		SHOW_TEXT(describe(paths[i]));
		SHOW_HEX(stat_of(paths[i]).st_rdev);
		CHECK(same_inode(stat_of_fd(fd), stat_of(paths[i])));
		SHOW(read(fd, bytes, sizeof(bytes)));
		SHOW(bytes[0] || bytes[1]);
		SHOW(write(fd, "text", 4));
		SHOW(lseek(fd, 0, SEEK_SET));
		SHOW(isatty(fd));
		SHOW(access(paths[i], R_OK | W_OK));
	}
	SHOW(write(open("/dev/null", O_RDONLY), "text", 4));
	TRY(open("/dev/null", O_RDONLY | O_DIRECTORY));
	TRY(open("/dev/null", O_WRONLY | O_CREAT | O_EXCL, 0600));
	TRY(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, open("/dev/zero", O_RDONLY), 0));
}

CASE(dev_descriptor_links)
{
	struct gate pipe = new_gate();
	int file = open_new_file("f", "from a file");
	SHOW_TEXT(link_text("/dev/fd"));
	SHOW_TEXT(listing("/dev/fd"));
	SHOW_TEXT(file_text(format("/dev/fd/%d", file)));
	SHOW_TEXT(file_text(format("/dev/fd/%d", CLOSED_FD)));
	MUST(dup2(file, STDIN_FILENO));
	SHOW_TEXT(file_text("/dev/stdin"));
	MUST(dup2(pipe.fds[0], STDIN_FILENO));
	MUST(dup2(pipe.fds[1], STDERR_FILENO));
	SHOW(write(open("/dev/stderr", O_WRONLY | O_CREAT | O_TRUNC, 0666), "from a pipe", 11));
	SHOW_TEXT(read_text(open("/dev/stdin", O_RDONLY)));
	MUST(close(STDIN_FILENO));
	SHOW_TEXT(file_text("/dev/stdin"));
}

CASE(pty_slave_is_locked_until_unlocked)
{
	unsigned number;
	int master = TRY(open("/dev/ptmx", O_RDWR | O_NOCTTY));
	SHOW(ioctl(master, TIOCGPTN, &number));
	char *path = format("/dev/pts/%u", number);
	TRY(open(path, O_RDWR | O_NOCTTY));
	SHOW(unlockpt(master));
	int slave = TRY(open(path, O_RDWR | O_NOCTTY));
	SHOW(isatty(slave));
	CHECK(strcmp(ttyname(slave) ?: "", path) == 0);
	CHECK(strstr(format(" %s ", listing("/dev/pts")), format(" %u ", number)) != NULL);
	CHECK(S_ISCHR(stat_of(path).st_mode) && stat_of(path).st_uid == getuid());
	CHECK(same_inode(stat_of_fd(slave), stat_of(path)));
	int peer = TRY(ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY));
	CHECK(stat_of_fd(peer).st_rdev == stat_of_fd(slave).st_rdev);
}

CASE(pty_line_discipline)
{
	struct terminal terminal = open_terminal();
	struct termios settings;
	struct winsize size = {0};
	SHOW(write(terminal.master, "typed\r", 6));
	SHOW_TEXT(read_line(terminal.slave));
	SHOW_TEXT(read_line(terminal.master));
	SHOW(tcgetattr(terminal.slave, &settings));
	cfmakeraw(&settings);
	SHOW(tcsetattr(terminal.slave, TCSAFLUSH, &settings));
	SHOW(write(terminal.slave, "raw\n", 4));
	SHOW_TEXT(read_line(terminal.master));
	SHOW(ioctl(terminal.master, TIOCSWINSZ, &(struct winsize){.ws_row = 24, .ws_col = 100}));
	SHOW(ioctl(terminal.slave, TIOCGWINSZ, &size));
	SHOW(size.ws_col);
	SHOW(tcdrain(terminal.slave));
	SHOW(tcflush(terminal.slave, TCIOFLUSH));
	MUST(close(terminal.slave));
	SHOW_TEXT(read_text(terminal.master));
}

CASE(pty_becomes_the_controlling_terminal)
{
	struct terminal terminal = open_terminal();
	pid_t child = start_child();
	if (child == 0) {
		MUST(setsid());
		TRY(open("/dev/tty", O_RDWR));
		SHOW(tcgetpgrp(terminal.slave));
		SHOW(ioctl(terminal.slave, TIOCSCTTY, 0));
		CHECK(tcgetpgrp(terminal.slave) == getpid());
		CHECK(tcgetsid(terminal.slave) == getpid());
		int tty = TRY(open("/dev/tty", O_RDWR));
		MUST(write(tty, "ready\n", 6));
		for (;;)
			pause();
	}
	SHOW_TEXT(read_line(terminal.master));
	MUST(write(terminal.master, "\003", 1));
	SHOW_TEXT(wait_for(child));
}

CASE(pty_is_acquired_by_opening_and_hangs_up)
{
	struct terminal terminal = open_terminal();
	struct gate acquired = new_gate();
	pid_t child = start_child();
	if (child == 0) {
		MUST(close(terminal.master));
		MUST(setsid());
		int slave = TRY(open(terminal.path, O_RDWR));
		bool controls = tcgetpgrp(slave) == getpid();
		CHECK(controls);
		open_gate(acquired);
		if (!controls)
			finish();
		for (;;)
			pause();
	}
	await_gate(acquired);
	MUST(close(terminal.master));
	SHOW_TEXT(wait_for(child));
}

CASE(pty_job_control)
{
	struct terminal terminal = open_terminal();
	pid_t shell = start_child();
	if (shell == 0) {
		struct gate in_background = new_gate();
		MUST(setsid());
		MUST(ioctl(terminal.slave, TIOCSCTTY, 0));
		pid_t job = start_child();
		if (job == 0) {
			await_gate(in_background);
			_exit(read_text(terminal.slave) == NULL);
		}
		MUST(setpgid(job, job));
		open_gate(in_background);
		SHOW_TEXT(wait_with(job, WUNTRACED));
		SHOW(tcsetpgrp(terminal.slave, job));
		SHOW(kill(-job, SIGCONT));
		MUST(write(terminal.master, "\032", 1));
		SHOW_TEXT(wait_with(job, WUNTRACED));
		SHOW_TEXT(kill_and_wait(job));
		finish();
	}
	SHOW_TEXT(wait_for(shell));
}
