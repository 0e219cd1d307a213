/*
 * How a running sandbox is updated. The supervisor may be hostile, so all that widens comes from the door,
 * which has read the client's request itself. They talk on a stream, with hold_send() and hold_receive().
 *
 * The door speaks first, with a PolicyChange or a failure. Then the supervisor asks, and each step gets one
 * reply. To hang up before UPDATE_COMMIT is to change nothing.
 */
#pragma once

enum update_step {
	/* With the index of one of the change's published ports. After a reply of 0, a byte brings the
	 * socket. */
	UPDATE_LISTEN = 1,
	/* The same for a memfd with the value of one of its `valued` secrets. */
	UPDATE_VALUE,
	/* The same, with no index, for a file with the host's trusted roots, and for the socket of a new
	 * gateway. */
	UPDATE_ROOTS,
	UPDATE_GATEWAY,
	/* The door writes the charter and tells the dialer. It replies with the policy that it has stored, if
	 * any. */
	UPDATE_COMMIT,
};
