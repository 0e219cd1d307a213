/* What is in the cache, and who needs it. */
#include <stdio.h>
#include <sys/file.h>

#include "base/message.h"
#include "supervisor/image/images.h"
#include "supervisor/state/charter.h"

static int list_in_cache(const struct image_cache *cache, const char *kind, struct strings *names)
{
	AUTO_CLOSE int fd = or_errno(openat(cache->fd, kind, O_PATH | O_CLOEXEC));
	const int err = fd < 0 ? fd : list_folder(fd, names);
	strings_sort(names);
	return err && err != -ENOENT ? report_errno(err, "%s/%s", cache->path, kind) : 0;
}

struct cached_image *inventory_find(const struct inventory *inventory, const struct digest *id)
{
	for (size_t i = 0; i < inventory->image_count; i++)
		if (streq(inventory->images[i].id.hex, id->hex))
			return &inventory->images[i];
	return NULL;
}

static int note_sandbox(const struct inventory *inventory, const struct state_directory *directory,
			const char *name)
{
	AUTO_CLOSE int fd = openat(directory->sandboxes_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO_MANIFEST struct manifest manifest = {0};
	if (fd < 0 || charter_read_manifest(NULL, directory, name, fd, &manifest))
		return fd < 0 ? 0 : -EINVAL;
	AUTO_POLICY Trapbox__Policy *policy = trapbox__policy__unpack(
		NULL, manifest.policy.length, (const uint8_t *)buffer_text(&manifest.policy));
	AUTO_REFERENCE struct image_reference reference = {0};
	struct cached_image *image =
		policy && policy->image && !image_reference_parse(policy->image, &reference)
			? inventory_find(inventory, &reference.digest)
			: NULL;
	if (image)
		strings_add(&image->sandboxes, name);
	return policy ? 0 : -EINVAL;
}

static int note_sandboxes(const struct inventory *inventory, const struct state_directory *directory,
			  bool to_remove)
{
	AUTO_STRINGS struct strings names = {0};
	const int err = list_folder(directory->sandboxes_fd, &names);
	if (err)
		return report_errno(err, "%s", directory->path);
	strings_sort(&names);
	for (size_t i = 0; i < names.count; i++)
		if (note_sandbox(inventory, directory, names.items[i]) && to_remove)
			return report_error(
				"nothing was removed, since sandbox %s cannot be read and may need any image",
				names.items[i]);
	return 0;
}

/* The images are locked before the sandboxes are read, so a run that keeps one is seen at the one step or the
 * other. */
int inventory_take(struct inventory *inventory, struct image_work *work, bool to_remove)
{
	AUTO_STRINGS struct strings ids = {0};
	raise_descriptor_limit();
	int err = (to_remove ? image_cache_lock_to_remove(&work->cache) : 0)
			  ?: image_names_list(&work->cache, &inventory->names, &inventory->name_count);
	err = err ?: list_in_cache(&work->cache, TREES_FOLDER, &ids);
	for (size_t i = 0; !err && i < ids.count; i++) {
		struct cached_image image = {0};
		image.fd = digest_parse_hex(ids.items[i], &image.id)
				   ? image_cache_folder(&work->cache, TREES_FOLDER, &image.id)
				   : -ENOENT;
		if (image.fd < 0) {
			err = image.fd == -ENOENT ? 0 : report_errno(image.fd, "image %s", ids.items[i]);
			continue;
		}
		image.is_committed = faccessat(image.fd, COMMITTED_MARK, F_OK, 0) == 0;
		image.is_running = to_remove && flock(image.fd, LOCK_EX | LOCK_NB);
		for (size_t j = 0; j < inventory->name_count; j++)
			image.name_count += streq(inventory->names[j].id.hex, image.id.hex);
		APPEND(inventory->images, inventory->image_count) = image;
	}
	return err ?: note_sandboxes(inventory, &work->directory, to_remove);
}

/* The run's folder goes at the end, or at the next sweep if we are killed. So the cache never has half of
 * anything. */
static int discard(const struct image_work *work, const char *kind, const char *name)
{
	AUTO_FREE char *from = path_join(kind, name), *to = xprintf("%s-%s", kind, name);
	return renameat(work->cache.fd, from, work->run_fd, to)
		       ? report_errno(errno, "%s/%s", work->cache.path, from)
		       : 0;
}

static int sweep_layers(const struct inventory *inventory, const struct image_work *work)
{
	AUTO_STRINGS struct strings needed = {0}, all = {0};
	AUTO_FREE struct image_manifest *manifest = NEW(struct image_manifest);
	for (const struct cached_image *image = inventory->images;
	     image < inventory->images + inventory->image_count; image++) {
		if (image->is_doomed)
			continue;
		if (image_read_manifest(image->fd, manifest, NULL))
			return report_error("no layer was removed, since image %.12s is damaged; remove that",
					    image->id.hex);
		for (size_t i = 0; i < manifest->layer_count; i++)
			strings_add(&needed, manifest->layers[i].digest.hex);
	}
	strings_sort(&needed);
	int err = list_in_cache(&work->cache, LAYERS_FOLDER, &all);
	for (size_t i = 0; !err && i < all.count; i++)
		err = sorted_strings_contain(&needed, all.items[i])
			      ? 0
			      : discard(work, LAYERS_FOLDER, all.items[i]);
	return err;
}

int inventory_sweep(struct inventory *inventory, const struct image_work *work)
{
	int err = 0;
	for (const struct image_name *name = inventory->names;
	     !err && name < inventory->names + inventory->name_count; name++) {
		const struct cached_image *image = inventory_find(inventory, &name->id);
		err = name->text && (!image || image->is_doomed) ? image_name_remove(&work->cache, name->text)
								 : 0;
	}
	for (const struct cached_image *image = inventory->images;
	     !err && image < inventory->images + inventory->image_count; image++)
		if (image->is_doomed && !(err = discard(work, TREES_FOLDER, image->id.hex)))
			printf("removed %.12s\n", image->id.hex);
	/* After a crash, no image may come back without its layers. */
	sync_folder_at(work->cache.fd, TREES_FOLDER);
	return err ?: sweep_layers(inventory, work);
}

void inventory_free(struct inventory *inventory)
{
	for (size_t i = 0; i < inventory->image_count; i++) {
		close(inventory->images[i].fd);
		strings_free(&inventory->images[i].sandboxes);
	}
	for (size_t i = 0; i < inventory->name_count; i++)
		image_name_free(&inventory->names[i]);
	free(inventory->images);
	free(inventory->names);
}
