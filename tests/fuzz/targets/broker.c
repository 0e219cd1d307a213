/*
 * The input is a row of requests from a supervisor that has been taken over, and so has a handle of every
 * file. The broker serves them with no confinement, so only its own checks keep the canaries whole. All of it
 * happens in namespaces of its own, on a tmpfs. Requests for the dialer are only decided: no socket is made
 * for them.
 */
#include <poll.h>
#include <sys/mman.h>
#include <sys/un.h>

#include "helpers/broker/dialer.h"
#include "helpers/broker/files.h"
#include "helpers/broker/places.h"
#include "tests/fuzz/cell/jail.h"
#include "tests/unit/idle_sandbox.h"

#define MAX_REQUESTS 32
#define ALLOWED_NAME "good.test"
#define ALLOWED_PORT 443

// clang-format off
#define OPTIONS(...) {__VA_ARGS__, "rootfs", "/image", "ro", "/ro", "ro", "/ro:/rw/dir/covered", "hide", "deep/key", \
	"allow-net", "good.test:443", "allow-net", "10.1.0.0/16", "deny-net", "10.1.2.3", NULL}
// clang-format on
/* The light level guards what git obeys, and allows all public hosts. */
static const char *const light_options[] = OPTIONS("level", "light", "workspace", "/rw");
static const char *const options[] = OPTIONS("rw", "/rw");

/* A name that ends in a slash is a folder. */
static const char *const free_paths[] = {"/rw/",           "/rw/dir/",      "/rw/dir/covered/",
					 "/rw/deep/",      "/rw/.git/",     "/rw/.git/objects/",
					 "/rw/.git/refs/", "/rw/.git/HEAD", "/rw/file",
					 "/rw/dir/file"};
#define GIT_CANARIES 2
static const char *const canary_paths[] = {
	"/rw/.git/hooks/", "/rw/.git/config", "/rw/.env",     "/rw/deep/key",
	"/rw/.ssh/",       "/rw/.ssh/file",   "/ro/",         "/ro/file",
	"/outside/",       "/outside/file",   "/outside/dir/"};
static const char *const names[] = {"",
				    "file",
				    "dir",
				    "new",
				    "link",
				    "covered",
				    "deep",
				    "key",
				    ".git",
				    "config",
				    "hooks",
				    "HEAD",
				    ".env",
				    ".ssh",
				    "rw",
				    "outside",
				    "socket",
				    "..",
				    ".",
				    "../outside/file",
				    "/outside/file",
				    "file (deleted)",
				    "user.note",
				    "security.capability",
				    "system.posix_acl_access"};
static const char *const host_names[] = {"",          ALLOWED_NAME, "evil.test",
					 "GOOD.test", "good.test.", "x.good.test"};
static const struct ip addresses[] = {IPV4(10, 1, 0, 1),
				      IPV4(10, 1, 2, 3),
				      IPV4(10, 2, 0, 1),
				      IPV4(127, 0, 0, 1),
				      IPV4(8, 8, 8, 8),
				      IPV4(169, 254, 169, 254),
				      {{0}}};
static const mode_t types[] = {0, S_IFREG, S_IFDIR, S_IFLNK, S_IFIFO, S_IFSOCK, S_IFCHR, S_IFBLK};
static const int flag_sets[] = {0,     1, 2, 4, 7, -1, O_WRONLY | O_TRUNC, O_RDWR | O_CREAT, AT_REMOVEDIR,
				O_PATH};

struct input {
	const uint8_t *data;
	size_t size;
};

struct scene {
	bool is_light;
	struct broker broker;
	struct dialer dialer;
	int ends[2], listener;
	int *handles; /* the canaries come first */
	size_t handle_count;
	bool has_answer[ARRAY_SIZE(addresses)]; /* for the allowed name */
};

static void take(struct input *input, void *to, size_t size)
{
	const size_t some = MIN(size, input->size);
	memset(to, 0, size);
	memcpy(to, input->data, some);
	*input = (struct input){input->data + some, input->size - some};
}

static size_t pick(struct input *input, size_t count)
{
	uint8_t byte;
	take(input, &byte, 1);
	return byte % count;
}

#define PICK(input, table) (table)[pick(input, ARRAY_SIZE(table))]

static void hold(struct scene *scene, int fd)
{
	if (fd >= 0)
		APPEND(scene->handles, scene->handle_count) = fd;
}

static void make_paths(const char *const *paths, size_t count)
{
	for (size_t i = 0; i < count; i++)
		REQUIRE((paths[i][strlen(paths[i]) - 1] == '/' ? mkdir(paths[i], 0755)
							       : mknod(paths[i], S_IFREG | 0644, 0)) == 0);
}

static void hold_paths(struct scene *scene, const char *const *paths, size_t count)
{
	for (size_t i = 0; i < count; i++)
		hold(scene, open(paths[i], HANDLE_FLAGS));
}

static void furnish(struct scene *scene)
{
	static const struct sockaddr_un address = {AF_UNIX, "/outside/socket"};
	make_paths(free_paths, ARRAY_SIZE(free_paths));
	make_paths(canary_paths, ARRAY_SIZE(canary_paths));
	scene->listener = socket(AF_UNIX, SOCK_STREAM, 0);
	REQUIRE(bind(scene->listener, (const struct sockaddr *)&address, sizeof(address)) == 0 &&
		listen(scene->listener, 1) == 0);
	REQUIRE(symlink("../outside/file", "/rw/link") == 0);
	hold_paths(scene, canary_paths, ARRAY_SIZE(canary_paths));
	REQUIRE(scene->handle_count == ARRAY_SIZE(canary_paths));
	hold_paths(scene, free_paths, ARRAY_SIZE(free_paths));
	hold_paths(scene, (const char *[]){"/", "/rw/link", address.sun_path, "/dev/pts/ptmx"}, 4);
	hold(scene, socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0));
	hold(scene, socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
	hold(scene, memfd_create("own", 0));
}

/* A canary may be moved with its folder, as long as it stays as well kept. */
static struct buffer fingerprint(const struct scene *scene)
{
	struct buffer print = {0};
	for (size_t i = scene->is_light ? 0 : GIT_CANARIES; i < ARRAY_SIZE(canary_paths); i++) {
		struct stat st;
		REQUIRE(fstat(scene->handles[i], &st) == 0);
		buffer_printf(&print, "%o %lu %ld %ld.%ld\n", st.st_mode, (size_t)st.st_nlink, st.st_size,
			      st.st_ctim.tv_sec, st.st_ctim.tv_nsec);
	}
	return print;
}

static void check_given(const struct scene *scene, int fd)
{
	struct stat st, canary;
	REQUIRE(fstat(fd, &st) == 0);
	REQUIRE(S_ISCHR(st.st_mode) || (S_ISREG(st.st_mode) && broker_is_below(fd, "/rw")));
	for (size_t i = scene->is_light ? 0 : GIT_CANARIES; i < ARRAY_SIZE(canary_paths); i++)
		REQUIRE(fstat(scene->handles[i], &canary) == 0 &&
			!same_file(file_id_of(&st), file_id_of(&canary)));
}

static struct broker_request take_request(struct input *input, size_t order)
{
	struct broker_request request = {.order = order, .flags = PICK(input, flag_sets)};
	request.mode = PICK(input, types);
	request.mode |= pick(input, 64) << 6;
	strcpy(request.name, PICK(input, names));
	strcpy(request.new_name, PICK(input, names));
	/* Then any stretch of it is overwritten with any bytes. */
	const size_t length = pick(input, 16),
		     offset = length ? pick(input, 256) * 3 % (sizeof(request) - length) : 0;
	take(input, (char *)&request + offset, length);
	/* A helper that it forked would write the fuzzer's counters out twice. */
	if (request.order == BROKER_START_HELPER)
		request.mode |= BROKER_HELPER_COUNT;
	return request;
}

static void ask_broker(struct scene *scene, struct input *input, size_t order)
{
	struct {
		struct broker_request request;
		char bytes[32];
	} message = {.request = take_request(input, order)};
	strcpy(message.bytes, PICK(input, names));
	const size_t shape = pick(input, 16), fd_count = shape % 4;
	const size_t size =
		shape < 12 ? sizeof(message.request) + strlen(message.bytes) : 1 + pick(input, 256);
	int fds[3], result, given, count = 1;
	for (size_t i = 0; i < fd_count; i++)
		fds[i] = scene->handles[pick(input, scene->handle_count)];
	REQUIRE(send_fds(scene->ends[0], (struct iovec){&message, size}, fds, fd_count) >= 0);
	REQUIRE(broker_serve_one(&scene->broker, scene->ends[1]));
	REQUIRE(receive_fds(scene->ends[0], (struct iovec){&result, sizeof(result)}, &given, &count) ==
		sizeof(result));
	if (count > 0) {
		REQUIRE(recv(scene->ends[0], &(char){0}, 1, 0) == 1);
		check_given(scene, given);
		hold(scene, given);
	}
	/* The supervisor can look up whatever has been made. */
	for (size_t i = 0; result >= 0 && i < MIN(fd_count, 2); i++) {
		struct stat st;
		const int made =
			openat(fds[i], i ? message.request.new_name : message.request.name, HANDLE_FLAGS);
		REQUIRE(made < 0 ||
			(fstat(made, &st) == 0 && !(st.st_mode & S_ISUID) && !S_ISBLK(st.st_mode)));
		hold(scene, made);
	}
}

static void ask_dialer(struct scene *scene, struct input *input)
{
	const size_t which = pick(input, ARRAY_SIZE(addresses));
	struct dialer_request request = {{addresses[which], ALLOWED_PORT + pick(input, 2)},
					 PICK(input, addresses),
					 .order = pick(input, 6)};
	strcpy(request.name.text, PICK(input, host_names));
	take(input, request.name.text, pick(input, 8));
	if (dialer_check(&scene->dialer, &request))
		return;
	const bool is_named = streq(request.name.text, ALLOWED_NAME);
	if (request.order == DIALER_LOOK_UP_IPV4 || request.order == DIALER_LOOK_UP_IPV6) {
		REQUIRE(is_named);
		dialer_note_answer(&scene->dialer, ALLOWED_NAME, &addresses[which], 1);
		scene->has_answer[which] = true;
		return;
	}
	REQUIRE(request.order == DIALER_CONNECT || request.order == DIALER_OPEN_FLOW);
	REQUIRE(which == 0 || (is_named && scene->has_answer[which] &&
			       request.endpoint.port == ALLOWED_PORT && ip_is_public(addresses[which])));
}

static void play(struct scene *scene, struct input input)
{
	AUTO_BUFFER struct buffer before = fingerprint(scene);
	for (int i = 0; input.size && i < MAX_REQUESTS; i++) {
		const size_t order = pick(&input, BROKER_ORDER_COUNT + 2);
		if (order <= BROKER_ORDER_COUNT)
			ask_broker(scene, &input, order);
		else if (!scene->is_light)
			ask_dialer(scene, &input);
	}
	AUTO_BUFFER struct buffer after = fingerprint(scene);
	REQUIRE(streq(before.data, after.data));
	REQUIRE(poll(&(struct pollfd){scene->listener, POLLIN, 0}, 1, 0) == 0);
}

static void clear(struct scene *scene)
{
	for (size_t i = 0; i < scene->handle_count; i++)
		close(scene->handles[i]);
	free(scene->handles);
	while (scene->broker.policy.terminal_count)
		close(scene->broker.policy.terminals[--scene->broker.policy.terminal_count]);
	close(scene->ends[0]);
	close(scene->ends[1]);
	close(scene->listener);
	host_paths_forget();
	dialer_forget_answers(&scene->dialer);
	broker_policy_free(&scene->broker.policy);
	REQUIRE(remove_tree(AT_FDCWD, "/rw") == 0 && remove_tree(AT_FDCWD, "/ro") == 0 &&
		remove_tree(AT_FDCWD, "/outside") == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	jail_enter();
	struct input input = {data, size};
	struct scene scene = {pick(&input, 2), .broker.supervisor = getpid()};
	struct idle_sandbox idle;
	furnish(&scene);
	REQUIRE(idle_sandbox_open(&idle, scene.is_light ? light_options : options) == 0 &&
		socketpair(AF_UNIX, SOCK_SEQPACKET, 0, scene.ends) == 0);
	const struct broker_confinement confinement = {idle.confinement, .loopback_port = 1};
	confinement_describe(&confinement, &scene.broker.policy);
	scene.dialer = (struct dialer){scene.broker.policy.network, .grants = -1, .rule_mail = -1};
	/* The broker takes no path from the working folder. */
	jail_face_outward();
	play(&scene, input);
	clear(&scene);
	idle_sandbox_close(&idle);
	jail_leave();
	return 0;
}
