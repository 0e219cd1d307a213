#include "emulation/net/stand_in.h"
#include "base/broker.h"

#include <stdio.h>
#include <sys/socket.h>

#define ENTRANCE_NAME "entrance"
#define USUAL_SEND_BUFFER 212992
#define RELAYED_SEND_BUFFER (1 << 20)
#define LOWEST_USUAL_BACKLOG 128

int stand_in_new(struct network *network, int type)
{
	return network_descriptor(network, socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
}

int stand_in_pair(struct network *network, int *far_end)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return network_descriptor(network, -1);
	*far_end = ends[0];
	return network_descriptor(network, ends[1]);
}

static int send_buffer_size(int fd)
{
	int size = 0;
	getsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, &(socklen_t){sizeof(size)});
	return size;
}

/* The kernel doubles what it is given. */
static void set_send_buffer_size(int fd, int size)
{
	setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){size / 2}, sizeof(int));
}

void widen_send_buffer(int fd)
{
	if (send_buffer_size(fd) == USUAL_SEND_BUFFER)
		set_send_buffer_size(fd, RELAYED_SEND_BUFFER);
}

/* The kernel cuts any backlog down to this without saying so. */
static unsigned longest_backlog(void)
{
	AUTO_BUFFER struct buffer text = {0};
	if (read_file_at(AT_FDCWD, "/proc/sys/net/core/somaxconn", &text, 32))
		return LOWEST_USUAL_BACKLOG;
	return MIN(strtoul(buffer_text(&text), NULL, 10), SOMAXCONN);
}

int entrance_open(struct network *network, int fd, struct entrance *entrance)
{
	int folder = network->sandbox->vfs.run_fd;
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	snprintf(address.sun_path, sizeof(address.sun_path), "%s/" ENTRANCE_NAME, fd_path(folder).text);
	int err = or_errno(bind(fd, (struct sockaddr *)&address, sizeof(address)));
	if (err)
		return err;
	AUTO_CLOSE int handle =
		network_descriptor(network, openat(folder, ENTRANCE_NAME, O_PATH | O_CLOEXEC));
	unlinkat(folder, ENTRANCE_NAME, 0);
	err = handle < 0 ? handle : or_errno(listen(fd, SOMAXCONN));
	if (!err)
		*entrance = (struct entrance){fd, take_fd(&handle), longest_backlog() + 1};
	return err;
}

int connect_to_handle(int fd, int handle)
{
	struct broker_job job = broker_job_at(BROKER_CONNECT, fd, NULL);
	broker_job_add(&job, handle, NULL);
	return broker_ask(&job);
}

int entrance_enter(const struct entrance *entrance, int fd)
{
	return connect_to_handle(fd, entrance->handle);
}

static int open_rendezvous(struct network *network)
{
	AUTO_CLOSE int fd = stand_in_new(network, SOCK_STREAM | SOCK_NONBLOCK);
	AUTO_FREE struct entrance *entrance = NEW(struct entrance);
	int err = fd < 0 ? fd : entrance_open(network, fd, entrance);
	if (err)
		return err;
	take_fd(&fd);
	network->rendezvous = TAKE(entrance);
	return 0;
}

int stand_in_attach(struct network *network, int fd)
{
	int err = network->rendezvous ? 0 : open_rendezvous(network);
	if (err)
		return err;
	/* A stand-in connects only once, so find out first whether there is room for the far end. */
	int spare = network_descriptor(network, dup(network->rendezvous->handle));
	if (spare < 0)
		return spare;
	close(spare);
	err = entrance_enter(network->rendezvous, fd);
	if (err)
		return err;
	int far_end = or_errno(accept4(network->rendezvous->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
	if (far_end < 0)
		rendezvous_close(network);
	return far_end;
}

void rendezvous_close(struct network *network)
{
	if (!network->rendezvous)
		return;
	close(network->rendezvous->fd);
	close(network->rendezvous->handle);
	free(TAKE(network->rendezvous));
}
