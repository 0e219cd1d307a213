/* The flags with which no send may reach the kernel, whatever socket it seems to be on. */
#pragma once

#include <sys/socket.h>

/*
 * Out-of-band data on Unix sockets has had a run of exploitable bugs. With MSG_FASTOPEN, the kernel would
 * connect a TCP socket to the guest's address.
 */
#define REFUSED_SEND_FLAGS (MSG_OOB | MSG_FASTOPEN)
