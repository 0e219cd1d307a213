#include "supervisor/control/socket.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "supervisor/state/directory.h"
#include "supervisor/state/manifest.h"

/* By descriptor, since the path of the state directory may be too long for an address. */
static struct sockaddr_un address_in(int sandbox_fd)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	snprintf(address.sun_path, sizeof(address.sun_path), "%s/" CONTROL_SOCKET_NAME,
		 fd_path(sandbox_fd).text);
	return address;
}

int control_socket_connect(int sandbox_fd)
{
	const struct sockaddr_un address = address_in(sandbox_fd);
	AUTO_CLOSE int fd = or_errno(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
	int err = fd < 0 ? fd : or_errno(connect(fd, (const struct sockaddr *)&address, sizeof(address)));
	return err ?: take_fd(&fd);
}

bool is_control_socket(int handle)
{
	char path[PATH_MAX];
	if (read_link_at(AT_FDCWD, fd_path(handle).text, path) ||
	    !streq(path_last_name(path), CONTROL_SOCKET_NAME))
		return false;
	AUTO_FREE char *folder = path_parent(path), *manifest = path_join(folder, MANIFEST_NAME);
	return access(manifest, F_OK) == 0;
}

int control_socket_listen(int sandbox_fd)
{
	const struct sockaddr_un address = address_in(sandbox_fd);
	/* We hold the sandbox's lock, so one that is there was left by a supervisor that was killed. */
	unlinkat(sandbox_fd, CONTROL_SOCKET_NAME, 0);
	AUTO_CLOSE int fd = or_errno(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	/* So that the file never has a wider mode than 0600. */
	const mode_t mask = umask(0177);
	int err = fd < 0 ? fd : or_errno(bind(fd, (const struct sockaddr *)&address, sizeof(address)));
	umask(mask);
	return err ?: or_errno(listen(fd, SOMAXCONN)) ?: take_fd(&fd);
}
