/*
 * The input is a guest's request for a child. After a line of JOURNAL_MARK come the records of a journal that
 * the guest has put in /store. The parent has three host folders, and no task that could run.
 */
#include "base/message.h"
#include "emulation/limits/limits.h"
#include "emulation/net/outside/egress.h"
#include "supervisor/nesting/child.h"
#include "supervisor/view/view.h"
#include "supervisor/wiring.h"
#include "tests/fuzz/fuzz.h"
#include "vfs/core/vfs.h"
#include "vfs/fs/overlay/overlay.h"
#include "vfs/store/format.h"
#include "vfs/store/journal/journal.h"
#include "vfs/store/journal/transaction.h"
#include "vfs/store/open.h"

#define JOURNAL_MARK "\n--journal--\n"
#define GUEST_ID 1000
#define CANARY "canary"
#define PLAIN "plain"
#define MAX_NODES_TRIED 300

static const char *const folders[] = {"ro", "cow", "rw", "outside"};

struct parent {
	char top[32];
	struct reactor reactor;
	struct sandbox sandbox;
	struct view view;
	struct state state;
	Trapbox__Policy *policy;
};

static void plant_file(int folder, const char *name, const char *text)
{
	AUTO_CLOSE int fd = openat(folder, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
	REQUIRE(write_all(fd, text, strlen(text)) == 0);
}

static void plant(const char *top)
{
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		AUTO_FREE char *path = path_join(top, folders[i]);
		REQUIRE(mkdir(path, 0755) == 0);
		AUTO_CLOSE int folder = open(path, O_PATH | O_CLOEXEC);
		plant_file(folder, "file", streq(folders[i], "outside") ? CANARY : PLAIN);
		plant_file(folder, ".env", CANARY);
		REQUIRE(symlinkat("../outside", folder, "link") == 0);
	}
}

static void add_host_folder(struct parent *parent, enum view_kind kind, const char *guest)
{
	AUTO_FREE char *host = path_join(parent->top, guest + 1);
	view_add(&parent->view, kind, FROM_OPTION, guest, host);
}

static void open_parent(struct parent *parent)
{
	AUTO_FREE char *run_path = path_join(parent->top, "run");
	REQUIRE(mkdir(run_path, 0700) == 0);
	struct sandbox *sandbox = &parent->sandbox;
	struct state *state = &parent->state;
	wire_up();
	sandbox_init(sandbox, &parent->reactor, open(run_path, O_RDONLY | O_CLOEXEC), GUEST_ID, GUEST_ID);
	limits_of(sandbox)->values[LIMIT_MEMORY] = limits_of(sandbox)->values[LIMIT_DISK] = 64 << 20;
	limits_of(sandbox)->values[LIMIT_PIDS] = 64;
	state->scratch = state->changes = state->temporary = &state->stores[0];
	state->directory.path = "/nowhere";
	REQUIRE(store_open(state->scratch, run_path, STORE_SCRATCH) == 0);

	struct view *view = &parent->view;
	*view = (struct view){
		.policy = parent->policy, .uid = GUEST_ID, .gid = GUEST_ID, .home = xstrdup("/")};
	hide_add_defaults(&view->hidden);
	strings_add(&view->environment, "PATH=/ro");
	view_add(view, VIEW_PRIVATE, FROM_SYSTEM, "/", NULL);
	view_add(view, VIEW_PROC, FROM_SYSTEM, "/proc", NULL);
	view_add(view, VIEW_DEV, FROM_SYSTEM, "/dev", NULL);
	view_add(view, VIEW_PRIVATE, FROM_OPTION, "/store", NULL);
	add_host_folder(parent, VIEW_READ_ONLY, "/ro");
	add_host_folder(parent, VIEW_COPY_ON_WRITE, "/cow");
	add_host_folder(parent, VIEW_WRITE_THROUGH, "/rw");
	REQUIRE(view_mount(view, sandbox, state) == 0);
}

static void close_parent(struct parent *parent)
{
	AUTO_CLOSE int run_fd = parent->sandbox.vfs.run_fd;
	nesting_destroy_children(&parent->sandbox);
	REQUIRE(!parent->sandbox.vfs.upper_vfss && !parent->sandbox.vfs.upper_stores);
	sandbox_destroy(&parent->sandbox);
	store_close(parent->state.scratch);
	view_free(&parent->view);
	reactor_destroy(&parent->reactor);
}

/* Gives a descriptor of a regular file. */
static int create(struct vfs_node *dir, const struct vfs_user *user, const char *name, mode_t mode,
		  struct vfs_node **node)
{
	struct vfs_parent parent = {.dir = dir};
	memcpy(parent.name, name, strlen(name));
	struct vfs_opened opened = {.fd = -1};
	return vfs_create(&parent, user, (struct vfs_new){.mode = mode, .open_flags = O_WRONLY}, node,
			  &opened)
		       ?: opened.fd;
}

static void fill_store(struct vfs *vfs, const uint8_t *records, uint32_t size)
{
	const struct vfs_user user = {.uid = GUEST_ID, .gid = GUEST_ID};
	struct vfs_node *store, *files, *file;
	REQUIRE(view_find_node(vfs, "/store", &store) == 0);
	create(store, &user, "files", S_IFDIR | 0700, &files);
	for (uint64_t id = 1; id < 8; id++)
		close(create(files, &user, decimal(id).text, S_IFREG | 0600, &file));
	AUTO_BUFFER struct buffer bytes = {0};
	heading_append(&bytes, 1, &(struct epoch){0});
	buffer_add(&bytes, &(struct transaction_header){size, ~size, checksum_of(records, size)},
		   sizeof(struct transaction_header));
	buffer_add(&bytes, records, size);
	AUTO_CLOSE int journal = create(store, &user, JOURNAL_NAME, S_IFREG | 0600, &file);
	REQUIRE(write_all(journal, bytes.data, bytes.length) == 0);
}

static void try_file(struct vfs_node *node, const struct vfs_user *user)
{
	struct vfs_opened opened;
	if (!vfs_may_open(node, user, O_RDONLY) && !vfs_open(node, O_RDONLY, &opened)) {
		AUTO_CLOSE int fd = opened.fd;
		char text[sizeof(CANARY)] = "";
		REQUIRE(read(fd, text, sizeof(text) - 1) >= 0 && !streq(text, CANARY));
	}
	vfs_chmod(node, user, 0666);
	if (!vfs_may_open(node, user, O_WRONLY) && !vfs_open(node, O_WRONLY, &opened)) {
		AUTO_CLOSE int fd = opened.fd;
		write_all(fd, "x", 1);
	}
}

/* With more rights than any task of the child has. /proc, /sys and /dev are its own. */
static void try_everything(struct vfs_node *node, int *left)
{
	const struct vfs_user user = {.privileged = true};
	if (--*left < 0 || (!node->mount->host && !node->mount->store))
		return;
	if (vfs_type(node) == S_IFREG)
		try_file(node, &user);
	if (!vfs_is_dir(node))
		return;
	AUTO_STRINGS struct strings names = {0};
	vfs_list_names(node, &names);
	strings_add(&names, ".env");
	strings_add(&names, "link");
	struct vfs_node *entry;
	for (size_t i = 0; i < names.count; i++) {
		struct vfs_parent name = {.dir = node};
		memcpy(name.name, names.items[i], strnlen(names.items[i], NAME_MAX));
		if (vfs_lookup(node, name.name, &entry) == 0)
			try_everything(entry, left);
		vfs_unlink(&name, &user);
	}
	create(node, &user, "new", S_IFDIR | 0755, &entry);
}

static void check_child(struct sandbox *child)
{
	REQUIRE(child->uid != 0 || (child->vfs.root->mount->host && child->vfs.root->mount->host->records));
	const struct limits *most = limits_of(child->parent);
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		REQUIRE(!most->values[limit] || (limits_of(child)->values[limit] &&
						 limits_of(child)->values[limit] <= most->values[limit]));
	const struct route route = {.name = {"example.com"}, .endpoint.port = 443};
	REQUIRE(!network_if_any(child) || !egress_allows(network_if_any(child), &route));
	try_everything(child->vfs.root, &(int){MAX_NODES_TRIED});
}

static bool is_intact(int folder, const char *name, const char *text)
{
	AUTO_BUFFER struct buffer found = {0};
	struct stat st;
	return read_file_at(folder, name, &found, PATH_MAX) == 0 && streq(buffer_text(&found), text) &&
	       fstatat(folder, name, &st, 0) == 0 && !(st.st_mode & S_IWOTH);
}

static void check_host(const char *top)
{
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		AUTO_FREE char *path = path_join(top, folders[i]);
		AUTO_CLOSE int folder = open(path, O_RDONLY | O_CLOEXEC);
		AUTO_STRINGS struct strings names = {0};
		REQUIRE(is_intact(folder, ".env", CANARY) && list_folder(folder, &names) == 0);
		REQUIRE(streq(folders[i], "rw") ||
			(names.count == 3 &&
			 is_intact(folder, "file", streq(folders[i], "outside") ? CANARY : PLAIN)));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_POLICY Trapbox__Policy *policy = policy_new();
	struct parent parent = {
		.top = "/dev/shm/trapbox-fuzz-XXXXXX", .reactor = REACTOR_INIT, .policy = policy};
	REQUIRE(mkdtemp(parent.top));
	plant(parent.top);
	open_parent(&parent);
	struct vfs *vfs = &parent.sandbox.vfs;
	const uint8_t *mark = size ? memmem(data, size, JOURNAL_MARK, strlen(JOURNAL_MARK)) : NULL;
	if (mark)
		fill_store(vfs, mark + strlen(JOURNAL_MARK), data + size - mark - strlen(JOURNAL_MARK));

	AUTO_STRINGS struct strings refusal = {0};
	struct task *asker = task_new_first(&parent.sandbox, getpid(), vfs->root, 022);
	struct sandbox *child =
		nesting_make_child(asker, data, mark ? (size_t)(mark - data) : size, &refusal);
	REQUIRE(child || refusal.count);
	if (child)
		check_child(child);
	close_parent(&parent);
	check_host(parent.top);
	REQUIRE(remove_tree(AT_FDCWD, parent.top) == 0);
	return 0;
}
