/* A supervisor that a guest has taken over gets no more from an update than a client has asked for. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <sys/wait.h>

#include "base/broker.h"
#include "emulation/net/outside/dialer.h"
#include "supervisor/control/calls.h"
#include "supervisor/door/door.h"
#include "supervisor/hold/orders.h"
#include "supervisor/update/steps.h"
#include "tests/unit/idle_sandbox.h"

/* The line is the exit status. */
#define CHECK(condition) ((condition) ? (void)0 : _exit(__LINE__))

#define ALLOW_LOOPBACK "{allow-net: [127.0.0.1]}"
#define SECRET "the canary's own value"

static struct {
	struct helper door;
	int client, requests; /* the ends of the way through the door */
	struct idle_sandbox idle;
	struct control_server *server;
	struct endpoint canary;
	struct buffer passed; /* the last frame that the door let through */
} own;

/* As `trapbox serve --stdio` does it, with no network and no guest. */
static void set_up(void)
{
	int ends[2], out = open("/dev/null", O_WRONLY);
	struct socket_address address = {.length = sizeof(address.v4)};
	CHECK(getsockname(listen_on_host((struct endpoint){ipv4_loopback, 0}), &address.any,
			  &address.length) == 0);
	own.canary = endpoint_from_address(&address.any);
	CHECK(pipe(ends) == 0);
	own.requests = ends[0];
	own.client = ends[1];
	CHECK(door_start(&own.door) == 0 && door_take_owner(&own.door, &own.requests, &out) == 0);
	CHECK(idle_sandbox_open(&own.idle, (const char *[]){NULL}) == 0);
	own.server = control_open(&own.idle.sandbox, &own.idle.view, &own.idle.state);
	CHECK(control_open_door(own.server, own.door.socket) == 0);
	CHECK(confine_files(&own.idle.confinement,
			    &(struct guest_stdio){.fds = {-1, -1, -1}, .terminal = -1}) == 0);
}

static int dial_canary(void)
{
	AUTO_CLOSE int line = dialer_ask(network_of(&own.idle.sandbox),
					 (struct dialer_request){own.canary, .order = DIALER_CONNECT});
	return MIN(line, 0);
}

static void send_request(int fd, const Trapbox__Request *request)
{
	AUTO_BUFFER struct buffer frame = {0};
	frame_add(&frame, &request->base);
	CHECK(write_all(fd, frame.data, frame.length) == 0 && frame_read(own.requests, &own.passed) == 0);
}

static void send_update(int fd, char *policy)
{
	send_request(fd, REQUEST(UPDATE, update, MESSAGE(Update, update, .policy = policy)));
}

static int hear(int fd)
{
	AUTO_BUFFER struct buffer bytes = {0};
	int result;
	return hold_receive(fd, &result, &bytes) ?: result;
}

/* Gives the door's reply to the step, or its refusal before that. */
static int take_step(uint32_t client, enum update_step step, size_t index)
{
	AUTO_CLOSE int fd = door_offer_update(own.server, client);
	const int err = hear(fd) ?: hold_send(fd, step, &(struct buffer){(char *)&index, sizeof(index), 0}) ?: hear(fd);
	close_fd(&fd);
	door_end_request(own.server, client);
	return err;
}

static void update_as_client(char *policy)
{
	send_update(own.client, policy);
	CHECK(take_step(OWNER_CLIENT, UPDATE_COMMIT, 0) == 0);
}

static void forge_widening(void)
{
	CHECK(dial_canary() == -EACCES);
	/* Its own end of the pipe leads only back to itself. */
	send_update(reopen_fd(own.requests, O_WRONLY), ALLOW_LOOPBACK);
	CHECK(take_step(OWNER_CLIENT, UPDATE_COMMIT, 0) == -EPERM);
	CHECK(take_step(NO_CLIENT, UPDATE_COMMIT, 0) == -EPERM);
	send_request(own.client, REQUEST(APPLY, apply, MESSAGE(Apply, apply, .all = true)));
	CHECK(take_step(OWNER_CLIENT, UPDATE_COMMIT, 0) == -EPERM);
	CHECK(dial_canary() == -EACCES);

	update_as_client(ALLOW_LOOPBACK);
	CHECK(dial_canary() == 0);
}

/* Were it believed, the client's next update would carry the forged rule to the dialer. */
static void forge_present_policy(void)
{
	Trapbox__Policy wider = TRAPBOX__POLICY__INIT;
	wider.n_allow_net = 1;
	wider.allow_net = (char *[]){"127.0.0.1"};
	CHECK(door_tell_policy(own.door.socket, &wider, false) == 0);
	update_as_client("{net-rate: 5}");
	CHECK(dial_canary() == -EACCES);
	CHECK(door_take_rule_mail() == -1);

	update_as_client(ALLOW_LOOPBACK);
	update_as_client("{net-rate: 6}");
	CHECK(dial_canary() == 0);
}

static void keep_what_is_taken_away(void)
{
	update_as_client(ALLOW_LOOPBACK);
	CHECK(dial_canary() == 0);
	update_as_client("{allow-net: []}");
	CHECK(dial_canary() == -EACCES);
	CHECK(take_step(OWNER_CLIENT, UPDATE_COMMIT, 0) == -EPERM);
}

static void ask_for_other_ports(void)
{
	send_update(own.client, "{publish: ['0:80']}");
	CHECK(take_step(OWNER_CLIENT, UPDATE_LISTEN, 1) == -EPERM);
	send_update(own.client, "{publish: ['0:80']}");
	CHECK(take_step(OWNER_CLIENT, UPDATE_LISTEN, 0) == 0);

	update_as_client("{publish: ['0:80']}");
	send_update(own.client, "{pids: 9}");
	CHECK(take_step(OWNER_CLIENT, UPDATE_LISTEN, 0) == -EPERM);
	send_update(own.client, "{pids: 9}");
	CHECK(take_step(OWNER_CLIENT, UPDATE_GATEWAY, 0) == -EPERM);
}

static bool has_passed(const char *text)
{
	return memmem(own.passed.data, own.passed.length, text, strlen(text));
}

static void read_secret_from_request(void)
{
	Trapbox__SecretValue *value =
		MESSAGE(SecretValue, secret_value, .name = "KEY", .value = bytes_of_text(SECRET));
	send_request(own.client, REQUEST(UPDATE, update,
					 MESSAGE(Update, update, .policy = "{secret: [KEY@a.test]}",
						 .n_secret_values = 1, .secret_values = &value)));
	CHECK(has_passed("KEY@a.test") && !has_passed(SECRET));
	CHECK(take_step(OWNER_CLIENT, UPDATE_VALUE, 0) == 0);
}

struct attempt {
	void (*make)(void);
};

static void check_attempt(void **state)
{
	char folder[] = "/tmp/trapbox-update-XXXXXX";
	assert_non_null(mkdtemp(folder));
	const pid_t child = fork();
	if (child == 0) {
		CHECK(chdir(folder) == 0);
		set_up();
		((const struct attempt *)*state)->make();
		helper_stop(&own.door);
		dialer_stop();
		broker_stop();
		_exit(0);
	}
	int status = -1;
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(remove_tree(AT_FDCWD, folder), 0);
	assert_true(WIFEXITED(status));
	assert_int_equal(WEXITSTATUS(status), 0);
}

#define ATTEMPT(make)                                                    \
	{                                                                \
#make, check_attempt, .initial_state = &(struct attempt) \
		{                                                        \
			make                                             \
		}                                                        \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		ATTEMPT(forge_widening),           ATTEMPT(forge_present_policy),
		ATTEMPT(keep_what_is_taken_away),  ATTEMPT(ask_for_other_ports),
		ATTEMPT(read_secret_from_request),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
