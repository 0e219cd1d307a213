/* The verbs `image rm` and `image prune`. */
#include <stdio.h>

#include "base/message.h"
#include "supervisor/image/images.h"
#include "supervisor/policy/command_line.h"

#define LEAST_ID_LENGTH 6

static int check_unused(const struct cached_image *image, const char *text)
{
	if (image->sandboxes.count)
		return report_error("sandbox %s needs the image %s; remove that first, with trapbox rm",
				    image->sandboxes.items[0], text);
	return image->is_running ? report_error("a running sandbox needs the image %s", text) : 0;
}

static struct image_name *find_name(const struct inventory *inventory,
				    const struct image_reference *reference)
{
	AUTO_FREE char *text = image_reference_spell(reference, &reference->digest);
	for (size_t i = 0; i < inventory->name_count; i++)
		if (streq(inventory->names[i].text ?: "", text))
			return &inventory->names[i];
	return NULL;
}

static struct cached_image *find_by_id(const struct inventory *inventory, const char *text)
{
	const char *start =
		strstr(text, DIGEST_PREFIX) ? strstr(text, DIGEST_PREFIX) + strlen(DIGEST_PREFIX) : text;
	struct cached_image *found = NULL;
	for (size_t i = 0; strlen(start) >= LEAST_ID_LENGTH && i < inventory->image_count; i++)
		if (starts_with(inventory->images[i].id.hex, start)) {
			if (found)
				return NULL;
			found = &inventory->images[i];
		}
	return found;
}

static int doom(const struct inventory *inventory, const struct image_work *work, const char *text)
{
	AUTO_REFERENCE struct image_reference reference = {0};
	if (read_given_reference(text, &reference))
		return -EINVAL;
	struct image_name *name = find_name(inventory, &reference);
	struct cached_image *image =
		name ? inventory_find(inventory, &name->id) : find_by_id(inventory, text);
	if (!image)
		return name ? 0 : report_error("there is no image %s; see trapbox image ls", text);
	if (!name || image->name_count == 1) {
		const int err = check_unused(image, text);
		image->is_doomed = !err;
		return err;
	}
	const int err = image_name_remove(&work->cache, name->text);
	if (!err) {
		printf("removed a name of %.12s\n", image->id.hex);
		image->name_count--;
		image_name_free(name);
	}
	return err;
}

int image_verb_rm(char **argv)
{
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "image rm REF|ID...",
		.about = "Removes names of images. An image goes with its last name, or by its id, unless "
			 "a\nsandbox needs it.",
	};
	int err = command_line_parse_own(&line, argv, 1, SIZE_MAX);
	if (err)
		return err;
	AUTO_IMAGE_WORK struct image_work work;
	AUTO_INVENTORY struct inventory inventory = {0};
	if (image_work_open(&work) || inventory_take(&inventory, &work, true))
		return -EINVAL;
	for (char **text = line.operands; *text; text++)
		err = doom(&inventory, &work, *text) ?: err;
	return inventory_sweep(&inventory, &work) ?: err;
}

int image_verb_prune(char **argv)
{
	const char *all = NULL;
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "image prune [--all]",
		.about = "Removes the images that no sandbox needs, and the layers that no image has.",
		.own =
			(struct verb_option[]){
				{"all", 'a',
				 .help = "Also those that you have committed, which may exist nowhere else",
				 .value = &all},
				{0}},
	};
	const int err = command_line_parse_own(&line, argv, 0, 0);
	if (err)
		return err;
	AUTO_IMAGE_WORK struct image_work work;
	AUTO_INVENTORY struct inventory inventory = {0};
	if (image_work_open(&work) || inventory_take(&inventory, &work, true))
		return -EINVAL;
	size_t spared = 0;
	for (struct cached_image *image = inventory.images; image < inventory.images + inventory.image_count;
	     image++) {
		const bool is_unused = !image->is_running && !image->sandboxes.count;
		image->is_doomed = is_unused && (all || !image->is_committed);
		spared += is_unused && !image->is_doomed;
	}
	if (spared)
		notice("kept %zu committed image%s; --all removes those too", spared, spared == 1 ? "" : "s");
	return inventory_sweep(&inventory, &work);
}
