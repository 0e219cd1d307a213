/* Images as the rest of the supervisor meets them. Each function reports what fails. */
#pragma once

#include "helpers/image/pull.h"
#include "supervisor/policy/policy.h"
#include "supervisor/state/directory.h"

/* choose.c. `scratch` is a run's folder. */
int images_open_cache(struct image_cache *cache, const struct state_directory *directory, int scratch);

/*
 * Opens the image of a run, if it has one, and pins `given` to it by its id. `stored` is the packed policy
 * that a kept sandbox or a fork has had so far.
 */
int images_choose(struct image *image, Trapbox__Policy *given, const struct buffer *stored,
		  const struct state_directory *directory, int scratch);
/* What is run for these arguments, which may be none. */
int images_make_command(const struct image *image, const Trapbox__Policy *policy, char *const *arguments,
			struct strings *command);

/* The cache outside of any run. */
struct image_work {
	struct state_directory directory;
	struct image_cache cache;
	char *run_name;
	int run_fd;
};

int image_work_open(struct image_work *work);
void image_work_close(struct image_work *work);
#define AUTO_IMAGE_WORK CLEANUP(image_work_close)
/* Before a kept sandbox is made, so that a pull which is cut short leaves none. */
int images_pull_ahead(const Trapbox__Policy *policy);
/* The users that a sandbox has added count too. The second is for a store that is not open yet. */
struct store;
void images_take_accounts(struct image *image, struct store *store);
void images_look_for_accounts(struct image *image, const Trapbox__Policy *policy, const char *store_path);

/* inventory.c */
struct cached_image {
	struct digest id;
	int fd;
	struct strings sandboxes; /* the kept ones that rest on it */
	bool is_committed, is_running, is_doomed;
	size_t name_count;
};

struct inventory {
	struct cached_image *images;
	size_t image_count;
	struct image_name *names;
	size_t name_count;
};

/* With `to_remove`, nobody can begin to use an image until it is freed. */
int inventory_take(struct inventory *inventory, struct image_work *work, bool to_remove);
struct cached_image *inventory_find(const struct inventory *inventory, const struct digest *id);
/* Removes the doomed images with their names, and the layers that no other has. */
int inventory_sweep(struct inventory *inventory, const struct image_work *work);
void inventory_free(struct inventory *inventory);
#define AUTO_INVENTORY CLEANUP(inventory_free)

/* command.c, removal.c and shipping.c: the verb `image`, and its own verbs. */
int command_image(int argc, char **argv);
int image_verb_rm(char **argv);
int image_verb_prune(char **argv);
int image_verb_commit(char **argv);
int image_verb_save(char **argv);
/* These parse, and report what is wrong. The second takes a path as the user has written it. */
int read_reference(const char *text, struct image_reference *reference);
int read_given_reference(const char *text, struct image_reference *reference);
