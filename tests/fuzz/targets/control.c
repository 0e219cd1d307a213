/*
 * The input is all that a client sends after its Hello. The sandbox has one private folder and no init, so no
 * command ever starts and no path leads to the host.
 */
#include <poll.h>
#include <sys/mman.h>

#include "supervisor/control/frames.h"
#include "supervisor/control/server.h"
#include "supervisor/wiring.h"
#include "tests/fuzz/fuzz.h"
#include "vfs/core/mount.h"
#include "vfs/fs/overlay/overlay.h"
#include "vfs/store/open.h"

#define GUEST_ID 1000

static void serve_input(struct sandbox *sandbox, int in, int out)
{
	AUTO_POLICY Trapbox__Policy *policy = policy_new();
	struct view view = {.policy = policy, .start = "/", .home = "/"};
	struct control_server *server = control_open(sandbox, &view, NULL);
	struct connection *connection;
	REQUIRE(control_connect(server, in, out, CONNECTION_OWNER, &connection) == 0);
	control_welcome(connection, 1, &(struct strings){0});
	while (!sandbox->ended) {
		struct pollfd reactor = {sandbox->reactor->fd, POLLIN, 0};
		REQUIRE(poll(&reactor, 1, reactor_timeout(sandbox->reactor)) >= 0);
		reactor_dispatch(sandbox->reactor, reactor.revents);
	}
	control_end(server);
	control_close(server, 0, 0);
}

static void serve_in_folder(const char *path, int in, int out)
{
	struct reactor reactor = REACTOR_INIT;
	struct sandbox sandbox;
	struct store store;
	struct vfs_mount *root;
	wire_up();
	sandbox_init(&sandbox, &reactor, -1, GUEST_ID, GUEST_ID);
	REQUIRE(store_open(&store, path, STORE_SCRATCH) == 0);
	const struct vfs_new top = {.mode = 0755, .uid = GUEST_ID, .gid = GUEST_ID};
	REQUIRE(private_mount(&sandbox.vfs, &store, "/", &top, &root) == 0);
	REQUIRE(mount_attach(root, "/", &store, GUEST_ID, GUEST_ID) == 0);
	serve_input(&sandbox, in, out);
	sandbox_destroy(&sandbox);
	store_close(&store);
	reactor_destroy(&reactor);
}

static void check_responses(int fd, size_t input_size)
{
	AUTO_BUFFER struct buffer frame = {0};
	size_t ended_calls = 0;
	for (bool has_ended = false; !has_ended;) {
		REQUIRE(frame_read(fd, &frame) == 0);
		AUTO_MESSAGE Trapbox__Response *response =
			trapbox__response__unpack(NULL, frame.length, (uint8_t *)frame.data);
		REQUIRE(response && response->body_case);
		bool is_error = response->body_case == TRAPBOX__RESPONSE__BODY_ERROR;
		has_ended = response->body_case == TRAPBOX__RESPONSE__BODY_ENDED;
		REQUIRE(response->id ? !has_ended && (response->last || !is_error) : has_ended || is_error);
		REQUIRE(!is_error || (response->error->number > 0 && *response->error->message));
		ended_calls += response->last;
	}
	REQUIRE(frame_read(fd, &frame) == -EPIPE);
	REQUIRE(ended_calls <= 1 + input_size / FRAME_HEADER_BYTES);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char path[] = "/dev/shm/trapbox-fuzz-XXXXXX";
	REQUIRE(mkdtemp(path));
	AUTO_CLOSE int in = input_as_file(data, size), out = memfd_create("responses", MFD_CLOEXEC);
	serve_in_folder(path, in, out);
	REQUIRE(remove_tree(AT_FDCWD, path) == 0);
	REQUIRE(lseek(out, 0, SEEK_SET) == 0);
	check_responses(out, size);
	return 0;
}
