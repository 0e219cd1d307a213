/* The verbs `image commit` and `image save`. */
#include <stdio.h>

#include "base/message.h"
#include "helpers/image/ship.h"
#include "supervisor/image/images.h"
#include "supervisor/policy/command_line.h"
#include "supervisor/state/review.h"
#include "supervisor/view/view.h"

struct new_settings {
	struct strings variables;
	const char *folder, *user, *entrypoint;
	char *const *command;
};

/* NULL if a word is not UTF-8. */
static json_t *list_of(char *const *words)
{
	json_t *list = json_array();
	for (; words && *words; words++)
		if (json_array_append_new(list, json_string(*words))) {
			json_decref(list);
			return NULL;
		}
	return list;
}

static int make_settings(const struct new_settings *given, const struct image *base, json_t *settings)
{
	AUTO_STRINGS struct strings environment = {0};
	for (size_t i = 0; i < base->config.environment.count; i++)
		strings_add(&environment, base->config.environment.items[i]);
	for (size_t i = 0; i < given->variables.count; i++) {
		const char *variable = given->variables.items[i];
		if (!strchr(variable, '=') || *variable == '=')
			return report_error("--env %s: expected NAME=VALUE",
					    *variable == '=' ? "" : variable);
		environment_assign(&environment, xstrdup(variable));
	}
	if (given->folder && *given->folder != '/')
		return report_error("--workdir %s: the guest path must be absolute", given->folder);
	const bool fails =
		(given->variables.count &&
		 json_object_set_new(settings, "Env", list_of(environment.items))) ||
		(given->folder && json_object_set_new(settings, "WorkingDir", json_string(given->folder))) ||
		(given->user && json_object_set_new(settings, "User", json_string(given->user))) ||
		(given->entrypoint &&
		 json_object_set_new(
			 settings, "Entrypoint",
			 list_of((char *[]){*given->entrypoint ? (char *)given->entrypoint : NULL, NULL}))) ||
		((given->entrypoint || *given->command) &&
		 json_object_set_new(settings, "Cmd", list_of(given->command)));
	return fails ? report_error("an image's settings must be UTF-8") : 0;
}

static int open_base(struct image_work *work, const struct review *review, struct image *base)
{
	const struct buffer *stored = &review->manifest.policy;
	AUTO_POLICY Trapbox__Policy *policy =
		trapbox__policy__unpack(NULL, stored->length, (const uint8_t *)buffer_text(stored));
	AUTO_REFERENCE struct image_reference reference = {0};
	if (!policy || !policy->image)
		return report_error(
			"sandbox %s was not made from an image, so there is nothing to add its changes to",
			review->name);
	return read_reference(policy->image, &reference)
		       ?: image_get(&work->cache, &reference, PULL_IF_MISSING, isatty(STDERR_FILENO), base);
}

static int commit(struct review *review, const struct image_reference *reference,
		  const struct new_settings *given)
{
	AUTO_IMAGE_WORK struct image_work work;
	AUTO_IMAGE struct image base = IMAGE_INIT;
	AUTO_JSON json_t *settings = json_object();
	struct commit commit = {&base, &review->store, NULL, settings, reference->name};
	struct layer over_base;
	int err = image_work_open(&work) ?: open_base(&work, review, &base) ?: make_settings(given, &base, settings);
	if (err)
		return err;
	CLEANUP(image_user_free) struct image_user user = {0};
	images_take_accounts(&base, &review->store);
	if (given->user && image_find_user(&base, given->user, &user))
		return -EINVAL;
	/* The store is not believed about where the image is. */
	FOR_EACH_LAYER(layer, &review->store)
		if (layer_is_of_cached_image(&layer->spec)) {
			over_base = *layer;
			over_base.spec.host_path = base.root;
			commit.layer = &over_base;
		}
	struct digest id;
	err = image_commit(&work.cache, &commit, &id);
	if (err)
		return err;
	printf(DIGEST_PREFIX "%s\n", id.hex);
	FOR_EACH_LAYER(layer, &review->store)
		if (layer->spec.role == LAYER_PROJECT && layer->top->entries)
			notice("%s is a mount, so it is not in the image", layer->spec.guest_path);
	return 0;
}

int image_verb_commit(char **argv)
{
	struct new_settings given = {0};
	AUTO_STRINGS struct strings variables = {0};
	const struct verb_option options[] = {
		{"env", 'e', "NAME=VALUE", "Add a variable to the image's; may be repeated",
		 .values = &variables},
		{"workdir", 'w', "DIR", "Make this the image's first folder", .value = &given.folder},
		{"user", 'u', "USER[:GROUP]", "Make this the image's user", .value = &given.user},
		{"entrypoint", 0, "PROGRAM", "Make this the image's entrypoint", .value = &given.entrypoint},
		{0},
	};
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "image commit NAME REF [OPTION...] [-- COMMAND [ARG...]]",
		.about = "Makes the image REF from that of the stopped sandbox NAME, with its changes as one "
			 "more\nlayer. COMMAND becomes the default one. The workspace and other mounts are "
			 "left out.",
		.own = options,
	};
	AUTO_REFERENCE struct image_reference reference = {0};
	int err = command_line_parse_own(&line, argv, 2, SIZE_MAX);
	err = err ?: read_reference(line.operands[1], &reference);
	if (!err && (reference.transport != IN_REGISTRY || *reference.digest.hex))
		err = report_error(
			"%s: give the image a name such as my-env:1. To get a file, save it afterwards",
			line.operands[1]);
	if (err)
		return err;
	given.variables = variables;
	given.command = line.operands + 2;
	AUTO_REVIEW struct review review;
	return review_open(&review, line.operands[0], (struct review_options){.mode = STORE_KEPT})
		       ?: commit(&review, &reference, &given);
}

/* What is there stays until the whole has been written. */
static int save_to_file(const struct image_work *work, const struct image *image,
			const struct image_reference *reference, const char *given)
{
	struct stat st;
	AUTO_FREE char *real = realpath(given, NULL);
	const char *path = real ?: given;
	if (stat(given, &st) == 0 && !S_ISREG(st.st_mode)) {
		AUTO_CLOSE int out = or_errno(open(given, O_WRONLY | O_NOCTTY | O_CLOEXEC));
		return out < 0 ? report_errno(out, "%s", given)
			       : image_save(&work->cache, image, reference, out);
	}
	AUTO_FREE char *draft = xprintf("%s.%s.part", path, work->run_name);
	AUTO_CLOSE int out = or_errno(open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
	if (out < 0)
		return report_errno(out, "%s", given);
	int err = image_save(&work->cache, image, reference, out);
	if (!err && (fsync(out) || rename(draft, path)))
		err = report_errno(errno, "%s", given);
	if (err)
		unlink(draft);
	return err;
}

int image_verb_save(char **argv)
{
	const char *output = "-";
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "image save REF [-o FILE]",
		.about = "Writes an image of the cache as an OCI archive.",
		.own = (struct verb_option[]){{"output", 'o', "FILE", "Write it there, and not to stdout",
					       .value = &output},
					      {0}},
	};
	AUTO_REFERENCE struct image_reference reference = {0};
	int err = command_line_parse_own(&line, argv, 1, 1)
			  ?: read_given_reference(line.operands[0], &reference);
	if (!err && streq(output, "-") && isatty(STDOUT_FILENO))
		err = report_error("an archive would garble the terminal: give -o FILE");
	if (err)
		return err;
	AUTO_IMAGE_WORK struct image_work work;
	AUTO_IMAGE struct image image = IMAGE_INIT;
	err = image_work_open(&work)
		      ?: image_get(&work.cache, &reference,
				   reference.transport == IN_REGISTRY ? PULL_NEVER : PULL_IF_MISSING,
				   isatty(STDERR_FILENO), &image);
	return err
		       ?: streq(output, "-") ? image_save(&work.cache, &image, &reference, STDOUT_FILENO)
					     : save_to_file(&work, &image, &reference, output);
}
