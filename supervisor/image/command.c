/* The verb `image`, with `image pull` and `image ls`. */
#include <stdio.h>

#include "base/message.h"
#include "supervisor/image/images.h"
#include "supervisor/policy/command_line.h"
#include "supervisor/policy/options.h"

#define JSON_FORMAT_VERSION 1
#define NO_NAME "-"

int read_given_reference(const char *text, struct image_reference *reference)
{
	AUTO_POLICY Trapbox__Policy *policy = policy_new();
	return option_set(policy, option_named("image"), text, &(struct option_source){.prefix = ""})
		       ?: read_reference(policy->image, reference);
}

static int pull(char **argv)
{
	const char *quiet = NULL;
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "image pull REF...",
		.about = "Puts images in the cache, or brings them up to date, and prints the id of each.",
		.own = (struct verb_option[]){{"quiet", 'q', .help = "Show no progress", .value = &quiet},
					      {0}},
	};
	int err = command_line_parse_own(&line, argv, 1, SIZE_MAX);
	for (char **text = line.operands; !err && *text; text++) {
		AUTO_IMAGE_WORK struct image_work work;
		AUTO_REFERENCE struct image_reference reference = {0};
		AUTO_IMAGE struct image image = IMAGE_INIT;
		err = image_work_open(&work) ?: read_given_reference(*text, &reference) ?: image_get(&work.cache, &reference, PULL_ALWAYS, !quiet && isatty(STDERR_FILENO), &image);
		if (!err)
			printf(DIGEST_PREFIX "%s\n", image.id.hex);
		(void)fflush(stdout);
	}
	return err;
}

static json_t *describe(const struct cached_image *image, const struct image_name *name)
{
	AUTO_FREE struct image_manifest *manifest = NEW(struct image_manifest);
	AUTO_BUFFER struct buffer escaped = {0};
	uint64_t size = 0;
	if (image_read_manifest(image->fd, manifest, NULL))
		manifest->layer_count = 0;
	for (size_t i = 0; i < manifest->layer_count; i++)
		size += manifest->layers[i].size;
	json_t *sandboxes = json_array();
	for (size_t i = 0; i < image->sandboxes.count; i++)
		json_array_append_new(sandboxes, json_string(image->sandboxes.items[i]));
	buffer_add_escaped(&escaped, name ? name->text : "");
	return json_pack("{so? ss+ sI sI sb so}", "name",
			 name ? json_string(name->text) ?: json_string(escaped.data) : NULL, "id",
			 DIGEST_PREFIX, image->id.hex, "size_bytes", (json_int_t)size, "layers",
			 (json_int_t)manifest->layer_count, "committed", image->is_committed, "sandboxes",
			 sandboxes);
}

static void print_table(const json_t *rows)
{
	const json_t *row, *sandbox;
	size_t i, j;
	int width = strlen("NAME");
	json_array_foreach(rows, i, row) width =
		MAX(width, (int)json_string_length(json_object_get(row, "name")));
	if (json_array_size(rows))
		printf("%-*s  %-12s  %9s  %-9s  %s\n", width, "NAME", "ID", "SIZE", "FROM", "SANDBOXES");
	json_array_foreach(rows, i, row)
	{
		AUTO_BUFFER struct buffer name = {0}, users = {0};
		buffer_add_escaped(&name, json_text(row, "name") ?: NO_NAME);
		json_array_foreach(json_object_get(row, "sandboxes"), j, sandbox)
		{
			buffer_add_text(&users, j ? "," : "");
			buffer_add_escaped(&users, json_string_value(sandbox));
		}
		printf("%-*s  %.12s  %8.1fM  %-9s  %s\n", width, name.data,
		       json_text(row, "id") + strlen(DIGEST_PREFIX),
		       json_number_value(json_object_get(row, "size_bytes")) / (1 << 20),
		       json_is_true(json_object_get(row, "committed")) ? "commit" : "pull",
		       users.length ? users.data : "-");
	}
}

static int list(char **argv)
{
	const char *as_json = NULL;
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "image ls [--json]",
		.about = "Lists the images in the cache, with the size of their packed layers and the "
			 "kept\nsandboxes that need them.",
		.own = (struct verb_option[]){{"json", .help = "As JSON", .value = &as_json}, {0}},
	};
	const int err = command_line_parse_own(&line, argv, 0, 0);
	if (err)
		return err;
	AUTO_IMAGE_WORK struct image_work work;
	AUTO_INVENTORY struct inventory inventory = {0};
	if (image_work_open(&work) || inventory_take(&inventory, &work, false))
		return -EINVAL;
	json_t *rows = json_array();
	AUTO_JSON json_t *whole = json_pack("{si so}", "version", JSON_FORMAT_VERSION, "images", rows);
	for (size_t i = 0; i < inventory.name_count; i++) {
		const struct cached_image *image = inventory_find(&inventory, &inventory.names[i].id);
		if (image)
			json_array_append_new(rows, describe(image, &inventory.names[i]));
	}
	for (size_t i = 0; i < inventory.image_count; i++)
		if (!inventory.images[i].name_count)
			json_array_append_new(rows, describe(&inventory.images[i], NULL));
	if (as_json && json_dumpf(whole, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII) == 0)
		putchar('\n');
	else
		print_table(rows);
	return 0;
}

static int print_help(void)
{
	puts("Usage: trapbox image pull REF...\n"
	     "       trapbox image ls [--json]\n"
	     "       trapbox image rm REF|ID...\n"
	     "       trapbox image prune [--all]\n"
	     "       trapbox image commit NAME REF [OPTION...] [-- COMMAND [ARG...]]\n"
	     "       trapbox image save REF [-o FILE]\n\n"
	     "  pull     Put images in the cache: NAME[:TAG], oci:DIR, oci-archive:FILE or "
	     "docker-archive:FILE\n"
	     "  ls       List the images in the cache\n"
	     "  rm       Remove images\n"
	     "  prune    Remove the images that no sandbox needs\n"
	     "  commit   Make an image of a kept sandbox\n"
	     "  save     Write an image as an OCI archive");
	return 0;
}

int command_image(UNUSED int argc, char **argv)
{
	static const struct {
		const char *name;
		int (*run)(char **argv);
	} verbs[] = {{"pull", pull},
		     {"ls", list},
		     {"rm", image_verb_rm},
		     {"prune", image_verb_prune},
		     {"commit", image_verb_commit},
		     {"save", image_verb_save}};
	const char *verb = argv[1] ?: "";
	if (streq(verb, "--help") || streq(verb, "-h"))
		return print_help();
	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		if (streq(verb, verbs[i].name)) {
			AUTO_FREE char *whole = argv[1] = xprintf("image %s", verb);
			return verb_exit_status(verbs[i].run(argv + 1));
		}
	return verb_exit_status(
		report_error("usage: trapbox image pull|ls|rm|prune|commit|save; see trapbox image --help"));
}
