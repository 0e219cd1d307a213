/*
 * Copying libc is a fifth of the time that a sandbox takes to start. So a helper process does it on another
 * core while init is being launched. It makes one system call, and looks at none of the bytes.
 */
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>

#include "emulation/core/fd/anonymous.h"
#include "emulation/core/sandbox.h"
#include "emulation/fast/fast_path.h"

#define HELPER_STACK_BYTES 16384

struct early_copy {
	struct stat original;
	int source, copy;
	int helper_gone; /* a pipe that only the helper can write to */
	_Alignas(16) char stack[HELPER_STACK_BYTES];
};

static const char *const usual_places[] = {"/lib/x86_64-linux-gnu/libc.so.6", "/lib64/libc.so.6"};

/* It shares our memory, but is no thread that the sanitizers know of. */
__attribute__((no_sanitize("address", "undefined"))) static int run_helper(void *argument)
{
	const struct early_copy *early = argument;
	return syscall(SYS_sendfile, early->copy, early->source, NULL, early->original.st_size) < 0;
}

static struct vfs_node *find_libc(struct sandbox *sandbox)
{
	struct vfs_user user = {.uid = sandbox->uid, .gid = sandbox->gid};
	for (size_t i = 0; i < ARRAY_SIZE(usual_places); i++) {
		struct vfs_walk walk = {.user = &user, .root = sandbox->vfs.root, .start = sandbox->vfs.root};
		struct vfs_node *node;
		if (vfs_walk(&walk, usual_places[i], true, &node) == 0 && vfs_type(node) == S_IFREG &&
		    !node->inode && vfs_may_open(node, &user, O_RDONLY) == 0)
			return node;
	}
	return NULL;
}

void early_copy_start(struct sandbox *sandbox)
{
	struct vfs_node *node = fast_path_of(sandbox) ? find_libc(sandbox) : NULL;
	struct vfs_opened opened;
	if (!node || vfs_open(node, O_RDONLY, &opened))
		return;
	AUTO_FREE struct early_copy *early = NEW(struct early_copy);
	AUTO_CLOSE int source = early->source = opened.fd;
	AUTO_CLOSE int copy = early->copy = placeholder_create(node, MFD_ALLOW_SEALING);
	int ends[2];
	if (copy < 0 || fstat(source, &early->original) || early->original.st_size > MAX_IMAGE_BYTES ||
	    pipe2(ends, O_CLOEXEC))
		return;
	AUTO_CLOSE int reader = ends[0], writer = ends[1];
	/* The tracer reaps it. */
	if (clone(run_helper, early->stack + HELPER_STACK_BYTES, CLONE_VM | SIGCHLD, early) < 0)
		return;
	take_fd(&copy);
	early->helper_gone = take_fd(&reader);
	fast_path_of(sandbox)->early_copy = TAKE(early);
}

static int finish(struct fast_path *fast)
{
	AUTO_FREE struct early_copy *early = TAKE(fast->early_copy);
	while (read(early->helper_gone, &(char){0}, 1) < 0 && errno == EINTR)
		;
	close(early->helper_gone);
	return early->copy;
}

int early_copy_take(struct fast_path *fast, const struct stat *original)
{
	if (!fast->early_copy ||
	    !is_same_version(&fast->early_copy->original, file_id_of(original), original))
		return -1;
	AUTO_CLOSE int copy = finish(fast);
	struct stat st;
	return fstat(copy, &st) == 0 && st.st_size == original->st_size ? take_fd(&copy) : -1;
}

void early_copy_destroy(struct fast_path *fast)
{
	if (fast->early_copy)
		close(finish(fast));
}
