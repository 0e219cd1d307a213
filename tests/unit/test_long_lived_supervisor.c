/* What the supervisor of a long-lived sandbox could do to the workspace, if a guest had taken it over. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <sys/wait.h>

#include "supervisor/confinement/confinement.h"
#include "supervisor/control/calls.h"
#include "supervisor/door/door.h"
#include "supervisor/hold/orders.h"
#include "supervisor/launch/landlock.h"
#include "supervisor/wiring.h"

/* The line is the exit status. */
#define CHECK(condition) ((condition) ? (void)0 : _exit(__LINE__))

struct supervisor {
	struct helper door;
	int client, requests; /* the ends of the way through the door */
	struct state state;
	struct view view;
	struct reactor reactor;
	struct sandbox sandbox;
	struct control_server *server;
};

/* As `trapbox serve --stdio` does it, but with no guest. */
static void set_up(struct supervisor *own)
{
	int ends[2], out = open("/dev/null", O_WRONLY);
	CHECK(mkdir("workspace", 0700) == 0 && creat("workspace/file", 0600) >= 0 && pipe(ends) == 0);
	*own = (struct supervisor){.client = ends[1], .requests = ends[0], .reactor = REACTOR_INIT};
	CHECK(door_start(&own->door) == 0 && door_take_owner(&own->door, &own->requests, &out) == 0);
	Trapbox__Policy *given = policy_new();
	given->workspace = xstrdup("workspace");
	setenv("TRAPBOX_STATE", "state", 1);
	CHECK(state_open(&own->state, (struct state_names){0}, false) == 0);
	CHECK(view_plan(&own->view, policy_effective(given)) == 0);
	wire_up();
	sandbox_init(&own->sandbox, &own->reactor, own->state.run_fd, own->view.uid, own->view.gid);
	CHECK(state_open_stores(&own->state, &own->view.hidden) == 0);
	CHECK(view_mount(&own->view, &own->sandbox, &own->state) == 0);
	own->server = control_open(&own->sandbox, &own->view, &own->state);
	CHECK(control_open_door(own->server, own->door.socket) == 0);
}

static int try_open(const char *path, int flags)
{
	AUTO_CLOSE int fd = or_errno(open(path, flags | O_CLOEXEC, 0600));
	return MIN(fd, 0);
}

static void change_workspace(int expected)
{
	CHECK(try_open("workspace/file", O_RDONLY) == 0);
	CHECK(try_open("workspace/file", O_WRONLY) == expected);
	CHECK(try_open("workspace/new", O_RDONLY | O_CREAT) == expected);
	CHECK(or_errno(unlink(expected ? "workspace/file" : "workspace/new")) == expected);
}

static void write_workspace(struct supervisor *own)
{
	change_workspace(0);
	const struct confinement confinement = {
		.view = &own->view, .state = &own->state, .sandbox = &own->sandbox};
	CHECK(confine_files(&confinement, &(struct guest_stdio){.fds = {-1, -1, -1}, .terminal = -1}) == 0);
	change_workspace(-EACCES);
}

static int first_order(struct supervisor *own, uint32_t client)
{
	AUTO_CLOSE int fd = door_offer_hold(own->server, client);
	AUTO_BUFFER struct buffer bytes = {0};
	int order;
	CHECK(hold_receive(fd, &order, &bytes) == 0);
	return order;
}

static void start_apply(struct supervisor *own)
{
	AUTO_BUFFER struct buffer frame = {0}, passed = {0};
	frame_add(&frame, &REQUEST(APPLY, apply, MESSAGE(Apply, apply, .all = true))->base);
	/* Its own end of the pipe leads only back to itself. */
	CHECK(write_all(reopen_fd(own->requests, O_WRONLY), frame.data, frame.length) == 0);
	CHECK(frame_read(own->requests, &passed) == 0);
	CHECK(first_order(own, OWNER_CLIENT) == HOLD_RELEASE);
	CHECK(first_order(own, NO_CLIENT) == HOLD_RELEASE);

	CHECK(write_all(own->client, frame.data, frame.length) == 0 &&
	      frame_read(own->requests, &passed) == 0);
	CHECK(first_order(own, OWNER_CLIENT) == HOLD_BEGIN);
	CHECK(first_order(own, OWNER_CLIENT) == HOLD_RELEASE);
}

static void attempt(void (*make)(struct supervisor *own))
{
	char folder[] = "/tmp/trapbox-long-lived-XXXXXX";
	assert_non_null(mkdtemp(folder));
	const pid_t child = fork();
	if (child == 0) {
		static struct supervisor own;
		CHECK(chdir(folder) == 0);
		set_up(&own);
		make(&own);
		helper_stop(&own.door);
		_exit(0);
	}
	int status = -1;
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(remove_tree(AT_FDCWD, folder), 0);
	assert_true(WIFEXITED(status));
	assert_int_equal(WEXITSTATUS(status), 0);
}

static void it_cannot_write_the_workspace(void **state UNUSED)
{
	if (landlock_version() < 2)
		skip();
	attempt(write_workspace);
}

static void the_door_applies_only_what_a_client_has_asked_and_once(void **state UNUSED)
{
	attempt(start_apply);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_cannot_write_the_workspace),
		cmocka_unit_test(the_door_applies_only_what_a_client_has_asked_and_once),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
