/*
 * Rewritten copies of the dynamic linker and of libc, made once for a sandbox and shared by its processes.
 * They go only to the loader and to the linker: any other open of those files gets the real ones.
 */
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "base/clock.h"
#include "emulation/core/fd/anonymous.h"
#include "emulation/core/host_maps.h"
#include "emulation/core/memory.h"
#include "emulation/core/sandbox.h"
#include "emulation/exec/elf.h"
#include "emulation/fast/channel.h"
#include "emulation/fast/fast_path.h"
#include "emulation/fast/sites.h"
#include "vfs/core/lower.h"
#include "vfs/fs/overlay/overlay.h"

/* A copy of libc costs a fifth of start-up: about what this many programs lose to their hot sites. */
#define LOADS_WITHOUT_COPY 2

struct rewritten_image {
	struct stat original;
	int fd; /* -1 if it is best left alone */
	struct file_id id;
	struct sites sites;
	uint8_t stubs[MAX_STUBS_BYTES];
};

#define FOR_EACH_IMAGE(image, fast)                                \
	for (const struct rewritten_image *image = (fast)->images; \
	     image < (fast)->images + (fast)->image_count; image++)

/* The code must have its last page to itself in memory. */
static const Elf64_Phdr *find_code(const struct elf_image *elf, size_t file_size)
{
	for (unsigned i = 0; i + 1 < elf->planned.segment_count; i++) {
		const Elf64_Phdr *code = &elf->segments[i], *next = code + 1;
		if (!(code->p_flags & PF_X) || code->p_offset > file_size || code->p_filesz != code->p_memsz)
			continue;
		bool is_alone = next->p_offset <= file_size &&
				next->p_offset >= code->p_offset + code->p_filesz &&
				next->p_vaddr >= roundup(code->p_vaddr + code->p_memsz, page_bytes());
		return is_alone ? code : NULL;
	}
	return NULL;
}

static int rewrite(struct rewritten_image *image, const struct fast_path *fast, const Elf64_Phdr *code)
{
	const size_t end = code->p_offset + code->p_filesz;
	const size_t room_end = MIN(MIN(roundup(end, page_bytes()), code[1].p_offset), end + MAX_STUBS_BYTES);
	uint8_t *bytes =
		mmap(NULL, room_end, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, image->fd, 0);
	if (bytes == MAP_FAILED)
		return -ENOMEM;
	sites_rewrite(bytes, code->p_offset, end, room_end,
		      fast->sandbox->loader.address + fast->layout.entry, &image->sites);
	memcpy(image->stubs, bytes + image->sites.stubs_start,
	       image->sites.stubs_end - image->sites.stubs_start);
	munmap(bytes, room_end);
	return image->sites.count ? 0 : -ENOENT;
}

static int copy_file(const struct vfs_node *node, int fd, const struct stat *st)
{
	AUTO_CLOSE int copy = placeholder_create(node, MFD_ALLOW_SEALING);
	return copy >= 0 && sendfile(copy, fd, &(off_t){0}, st->st_size) == st->st_size ? take_fd(&copy) : -1;
}

static int make_copy(struct rewritten_image *image, struct fast_path *fast, const struct vfs_node *node,
		     int fd)
{
	struct file_head head;
	struct elf_image elf = {0};
	size_t size = image->original.st_size;
	if (size > MAX_IMAGE_BYTES || file_head_read(fd, &head) || elf_parse(&head, &elf, NULL) ||
	    !find_code(&elf, size))
		return -ENOEXEC;
	image->fd = copy_file(node, fd, &image->original);
	struct stat st;
	if (image->fd < 0 || fstat(image->fd, &st))
		return -EIO;
	image->id = file_id_of(&st);
	return rewrite(image, fast, find_code(&elf, size))
		       ?: or_errno(fcntl(image->fd, F_ADD_SEALS,
					 F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL));
}

static bool is_same_version(const struct stat *known, struct file_id id, const struct stat *st)
{
	return same_file(id, file_id_of(known)) && st->st_size == known->st_size &&
	       time_equal(st->st_ctim, known->st_ctim);
}

static const struct rewritten_image *find_image(const struct fast_path *fast, struct file_id id,
						const struct stat *st)
{
	FOR_EACH_IMAGE(image, fast)
	if (is_same_version(&image->original, id, st))
		return image;
	return NULL;
}

static const struct rewritten_image *known_image(const struct sandbox *sandbox, const struct vfs_node *node)
{
	const struct vfs_node *source = lower_source(node);
	bool is_known = sandbox->vfs.cache && !source->inode && node->mount->store && lower_is_fresh(node);
	const struct rewritten_image *image =
		is_known ? find_image(fast_path_of(sandbox), source->host, node->attr) : NULL;
	return image && image->fd >= 0 ? image : NULL;
}

static const struct rewritten_image *image_of(struct sandbox *sandbox, const struct vfs_node *node, int fd)
{
	struct fast_path *fast = fast_path_of(sandbox);
	struct stat st;
	if (!sandbox->vfs.cache || fstat(fd, &st))
		return NULL;
	const struct rewritten_image *found = find_image(fast, file_id_of(&st), &st);
	if (found)
		return found->fd >= 0 ? found : NULL;
	if (fast->image_count == MAX_REWRITTEN_IMAGES)
		return NULL;
	struct rewritten_image *image = &APPEND(fast->images, fast->image_count);
	*image = (struct rewritten_image){.original = st, .fd = -1};
	if (make_copy(image, fast, node, fd) == 0)
		return image;
	close_fd(&image->fd);
	image->sites.count = 0;
	return NULL;
}

static bool is_linker(const struct vfs_node *node)
{
	return starts_with(node->name, "ld-linux-") || starts_with(node->name, "ld-2.") ||
	       starts_with(node->name, "ld-musl-");
}

/* The loader only maps it, so all can share one description. */
static int share_image(const struct rewritten_image *image)
{
	return image ? fcntl(image->fd, F_DUPFD_CLOEXEC, 0) : -1;
}

int fast_path_open_interpreter(struct sandbox *sandbox, struct vfs_node *node,
			       const struct vfs_opened *opened)
{
	return share_image(is_linker(node) ? image_of(sandbox, node, opened->fd) : NULL);
}

int fast_path_open_known_interpreter(struct sandbox *sandbox, const struct vfs_node *node)
{
	return share_image(is_linker(node) ? known_image(sandbox, node) : NULL);
}

/* The linker loads libc before the program runs, and from a site that we know. */
static bool is_from_linker(const struct call *call)
{
	const struct fast_path *fast = fast_path_of(sandbox_of(call));
	/* The fast path passes on the address of the site. */
	uint64_t address = call_asks_for_channel(call) ? call->args[5] : call->address;
	for (size_t i = 0; i < fast->image_count; i++) {
		const struct sites *sites = &fast->images[i].sites;
		for (const struct site *site = sites->sites; site < sites->sites + sites->count; site++)
			if (site->number == call->number && (site->syscall - address) % page_bytes() == 0)
				return true;
	}
	return false;
}

bool is_libc(const struct vfs_node *node)
{
	return streq(node->name, "libc.so.6") || starts_with(node->name, "libc-2.");
}

static bool is_load_of_libc(const struct call *call, const struct vfs_node *node, int flags)
{
	return fast_process(call->task->process)->awaits_libc && flags == (O_RDONLY | O_CLOEXEC) &&
	       vfs_type(node) == S_IFREG && is_libc(node) && is_from_linker(call);
}

static int open_image(struct sandbox *sandbox, struct vfs_node *node, const struct rewritten_image *image)
{
	return image && guest_file_add_stand_in(sandbox, image->id, node) == 0
		       ? reopen_fd(image->fd, O_RDONLY)
		       : -1;
}

static uint32_t bit_of(const struct fast_path *fast, const struct rewritten_image *image)
{
	return 1U << (image - fast->images);
}

int fast_path_open_library(const struct call *call, struct vfs_node *node, const struct vfs_opened *opened,
			   int flags)
{
	if (!is_load_of_libc(call, node, flags))
		return -1;
	fast_process(call->task->process)->awaits_libc = false;
	unsigned *loads = &fast_path_of(sandbox_of(call))->loads_of_libc;
	*loads += *loads <= LOADS_WITHOUT_COPY;
	if (*loads <= LOADS_WITHOUT_COPY)
		return -1;
	const struct rewritten_image *image = image_of(sandbox_of(call), node, opened->fd);
	const int fd = open_image(sandbox_of(call), node, image);
	if (fd >= 0)
		fast_process(call->task->process)->libc_image = bit_of(fast_path_of(sandbox_of(call)), image);
	return fd;
}

/* Whether the task has that image's stubs at this distance from where they are in the file. */
static bool is_mapped_with_bias(const struct task *task, const struct rewritten_image *image, uint64_t bias)
{
	const size_t size = image->sites.stubs_end - image->sites.stubs_start;
	uint8_t found[MAX_STUBS_BYTES];
	return bias % page_bytes() == 0 &&
	       task_read(task, bias + image->sites.stubs_start, found, size) == 0 &&
	       memcmp(found, image->stubs, size) == 0;
}

static void restore_sites(const struct task *task, const struct rewritten_image *image, uint64_t bias)
{
	const struct sites *sites = &image->sites;
	for (const struct site *site = sites->sites; site < sites->sites + sites->count; site++) {
		const struct patch patch =
			site_make_restoring_patch(image->stubs + site->stub - sites->stubs_start, site);
		THE_HOOK(write_code, task, bias + patch.address, patch.bytes, patch.size);
	}
}

/* The linker first maps all of a library, and then its code over that. */
static bool is_code_of(const struct host_mapping *mapping, const struct rewritten_image *image)
{
	return image->sites.count && mapping->inode == image->id.inode &&
	       mapping->offset + mapping->end - mapping->start ==
		       roundup(image->sites.stubs_end, page_bytes());
}

static void restore_in_mapping(const struct task *task, const struct host_mapping *mapping)
{
	const struct fast_path *fast = fast_path_of(task->sandbox);
	uint32_t *restored = &fast_process(task->process)->restored_images;
	const uint64_t bias = mapping->start - mapping->offset;
	FOR_EACH_IMAGE(image, fast)
	{
		if ((*restored & bit_of(fast, image)) || !is_code_of(mapping, image) ||
		    !is_mapped_with_bias(task, image, bias))
			continue;
		restore_sites(task, image, bias);
		*restored |= bit_of(fast, image);
	}
}

void images_restore_sites(const struct task *task)
{
	struct host_mappings mappings = {0};
	host_mappings_read(task->tid, 0, UINT64_MAX, &mappings);
	for (size_t i = 0; i < mappings.count; i++)
		restore_in_mapping(task, &mappings.items[i]);
	free(mappings.items);
}

bool is_rewritten_site(const struct task *task, uint64_t address)
{
	FOR_EACH_IMAGE(image, fast_path_of(task->sandbox))
	for (size_t i = 0; i < image->sites.count; i++)
		if (is_mapped_with_bias(task, image, address - image->sites.sites[i].syscall))
			return true;
	return false;
}

bool is_rewritten_image(const struct fast_path *fast, ino_t inode)
{
	FOR_EACH_IMAGE(image, fast)
	if (image->id.inode == inode)
		return true;
	return false;
}

bool leave_image_stub(const struct task *task, registers *values)
{
	const uint64_t address = instruction_pointer_in(values);
	FOR_EACH_IMAGE(image, fast_path_of(task->sandbox))
	{
		const struct sites *sites = &image->sites;
		const size_t offset = sites->stubs_start + (address - sites->stubs_start) % MAX_STUBS_BYTES;
		const uint64_t bias = address - offset;
		if (!sites->count || offset >= sites->stubs_end || !is_mapped_with_bias(task, image, bias))
			continue;
		for (const struct site *site = sites->sites; site < sites->sites + sites->count; site++) {
			const struct site mapped = {bias + site->start, bias + site->syscall,
						    .stub = bias + site->stub};
			if (leave_stub_of(task, &mapped, false, values))
				return true;
		}
		leave_shared_jump(task, values);
		return true;
	}
	return false;
}

void fast_path_free_images(struct fast_path *fast)
{
	for (size_t i = 0; i < fast->image_count; i++)
		close_fd(&fast->images[i].fd);
	free(fast->images);
}
