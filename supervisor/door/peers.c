/*
 * Who is at the other end of a socket. A supervisor that was taken over has the owner's uid and can connect,
 * and so can what it forks or traces. But none of them can shed its seccomp filter, which the door does not
 * have.
 */
#include <sys/socket.h>

#include "base/files.h"
#include "supervisor/door/parts.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif
#define MAX_STATUS_BYTES (1 << 20)

/* Before Linux 5.9, only whether there is one. */
static int count_filters(pid_t pid)
{
	AUTO_BUFFER struct buffer status = {0};
	int err =
		read_file_at(AT_FDCWD, short_printf("/proc/%d/status", pid).text, &status, MAX_STATUS_BYTES);
	const char *text = buffer_text(&status);
	return err
		       ?: (int)number_after(text, "\nSeccomp_filters:", 10,
					    number_after(text, "\nSeccomp:", 10, 0));
}

/* Its id may be another's by now. Before Linux 6.5 there is no telling. */
static bool has_exited(int socket)
{
	AUTO_CLOSE int pidfd = -1;
	if (getsockopt(socket, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &(socklen_t){sizeof(pidfd)}))
		return errno != ENOPROTOOPT;
	return poll(&(struct pollfd){pidfd, POLLIN, 0}, 1, 0) != 0;
}

enum peer peer_of(int socket)
{
	struct ucred peer;
	/* A connection that our supervisor has made is one that a guest asked for. */
	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) ||
	    peer.uid != geteuid() || (peer.pid && peer.pid == getppid()))
		return PEER_STRANGER;
	/* It is outside our pid namespace, where nothing that we have started can go. */
	if (!peer.pid)
		return PEER_OWNER;
	const int filters = count_filters(peer.pid);
	return filters < 0 || filters > count_filters(getpid()) || has_exited(socket) ? PEER_CONFINED
										      : PEER_OWNER;
}
