#include "vfs/store/body_helper.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/statfs.h>

#include "base/helper.h"

#define CHANGES_BEFORE_STARTING 48
#define BODIES_AHEAD 64
#define MAX_ENDED 256
/* It looks for work this long after the last, so that a busy guest need not wake it. */
#define NAP_MS 1
#define NAPS_BEFORE_SLEEP 8
/* On a disk with less, a removal has to free its space at once. */
#define AMPLE_BYTES ((uint64_t)256 << 20)
#define AMPLE_INODES 16384

/* Two rings, in memory that both processes map. The counts only grow, and each has one writer. */
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the two writers keep to their own cache lines
struct errands {
	uint64_t ahead[BODIES_AHEAD], ended[MAX_ENDED];
	uint64_t ordered, given;
	_Alignas(64) uint64_t made, removed;
	bool has_room, is_asleep;
};

struct body_helper {
	struct helper process;
	struct errands *errands;
	uint64_t taken;
};

/* For the helper, which starts as a copy of us. */
static struct errands *newest_errands;

static uint64_t load(const uint64_t *count)
{
	return __atomic_load_n(count, __ATOMIC_SEQ_CST);
}

static void step(uint64_t *count)
{
	__atomic_fetch_add(count, 1, __ATOMIC_SEQ_CST);
}

static bool has_ample_room(int folder)
{
	struct statfs st;
	return fstatfs(folder, &st) == 0 && st.f_bavail * st.f_bsize > AMPLE_BYTES &&
	       (!st.f_files || st.f_ffree > AMPLE_INODES);
}

static bool make_one(struct errands *errands, int folder)
{
	if (errands->made == load(&errands->ordered) || !errands->has_room)
		return false;
	const struct short_text name = body_name(errands->ahead[errands->made % BODIES_AHEAD], 0);
	AUTO_CLOSE int fd =
		store_entry_open(host_store_folder(folder), name.text, O_RDONLY | O_CREAT | O_EXCL);
	if (fd < 0)
		return false;
	close_fd(&fd);
	step(&errands->made);
	return true;
}

static bool remove_one(struct errands *errands, int folder)
{
	if (errands->removed == load(&errands->given))
		return false;
	unlinkat(folder, body_name(errands->ended[errands->removed % MAX_ENDED], 0).text, 0);
	step(&errands->removed);
	return true;
}

static bool work(struct errands *errands, int folder)
{
	__atomic_store_n(&errands->has_room, has_ample_room(folder), __ATOMIC_RELAXED);
	int done = 0;
	while (done < MAX_ENDED && (make_one(errands, folder) || remove_one(errands, folder)))
		done++;
	return done;
}

static void serve(int socket)
{
	struct errands *errands = newest_errands;
	char byte;
	int folder, count = 1;
	helper_drop_capabilities();
	if (receive_fds(socket, (struct iovec){&byte, 1}, &folder, &count) <= 0 || count != 1)
		return;
	for (int naps = 0;; naps++) {
		__atomic_store_n(&errands->is_asleep, naps >= NAPS_BEFORE_SLEEP, __ATOMIC_SEQ_CST);
		naps = work(errands, folder) ? 0 : naps;
		struct pollfd ring = {socket, POLLIN, 0};
		const int ready = or_errno(poll(&ring, 1, naps >= NAPS_BEFORE_SLEEP ? -1 : NAP_MS));
		if (ready > 0 ? recv(socket, &byte, 1, 0) <= 0 : ready && ready != -EINTR)
			return;
	}
}

static void wake(const struct body_helper *helper)
{
	if (__atomic_load_n(&helper->errands->is_asleep, __ATOMIC_SEQ_CST) &&
	    __atomic_exchange_n(&helper->errands->is_asleep, false, __ATOMIC_SEQ_CST))
		(void)send(helper->process.socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void start(struct store *store)
{
	cpu_set_t cpus;
	if (sched_getaffinity(0, sizeof(cpus), &cpus) || CPU_COUNT(&cpus) < 2)
		return;
	struct errands *errands =
		mmap(NULL, sizeof(*errands), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (errands == MAP_FAILED)
		return;
	store->helper = NEW(struct body_helper);
	store->helper->errands = newest_errands = errands;
	if (helper_start(&store->helper->process, "trapbox-bodies", serve) ||
	    send_fds(store->helper->process.socket, (struct iovec){"", 1}, &store->bodies.fd, 1))
		body_helper_stop(store);
}

static struct body_helper *helper_for_change(struct store *store)
{
	if (store->journal || store->is_foreign || store->read_only || store->epoch.number)
		return NULL;
	if (store->changes_unhelped < CHANGES_BEFORE_STARTING &&
	    ++store->changes_unhelped == CHANGES_BEFORE_STARTING)
		start(store);
	return store->helper;
}

uint64_t body_helper_take(struct store *store)
{
	struct body_helper *helper = helper_for_change(store);
	if (!helper)
		return 0;
	struct errands *errands = helper->errands;
	const uint64_t id =
		helper->taken < load(&errands->made) ? errands->ahead[helper->taken++ % BODIES_AHEAD] : 0;
	while (errands->ordered < helper->taken + BODIES_AHEAD) {
		errands->ahead[errands->ordered % BODIES_AHEAD] = ++store->last_id;
		step(&errands->ordered);
	}
	if (load(&errands->made) - helper->taken < BODIES_AHEAD / 2)
		wake(helper);
	return id;
}

bool body_helper_remove(struct store *store, const struct inode *inode)
{
	const struct body_helper *helper = helper_for_change(store);
	struct errands *errands = helper ? helper->errands : NULL;
	if (!errands || !__atomic_load_n(&errands->has_room, __ATOMIC_RELAXED) ||
	    errands->given - load(&errands->removed) == MAX_ENDED)
		return false;
	errands->ended[errands->given % MAX_ENDED] = inode->id;
	step(&errands->given);
	wake(helper);
	return true;
}

void body_helper_stop(struct store *store)
{
	AUTO_FREE struct body_helper *helper = TAKE(store->helper);
	store->changes_unhelped = CHANGES_BEFORE_STARTING;
	if (!helper)
		return;
	helper_kill(&helper->process);
	struct errands *errands = helper->errands;
	while (remove_one(errands, store->bodies.fd))
		;
	while (helper->taken < errands->ordered)
		store_entry_remove(store->bodies,
				   body_name(errands->ahead[helper->taken++ % BODIES_AHEAD], 0).text);
	munmap(errands, sizeof(*errands));
}
