/* Which image a run is of, and what it runs. */
#include "base/message.h"
#include "supervisor/confinement/confinement.h"
#include "supervisor/image/images.h"
#include "supervisor/launch/programs.h"
#include "supervisor/policy/quantities.h"
#include "vfs/review/image/paths.h"
#include "vfs/store/open.h"

int images_open_cache(struct image_cache *cache, const struct state_directory *directory, int scratch)
{
	struct image_tools tools = {confine_unpacker_calls, launch_become_fetcher, DEFAULT_SPARE_BYTES};
	const char *slack = getenv(SPARE_BYTES_VARIABLE),
		   *problem =
			   slack && *slack ? quantity_parse(QUANTITY_SIZE, slack, &tools.spare_bytes) : NULL;
	return problem ? report_error(SPARE_BYTES_VARIABLE "=%s: %s", slack, problem)
		       : image_cache_open(cache, directory->path, scratch, tools);
}

int read_reference(const char *text, struct image_reference *reference)
{
	const char *problem = image_reference_parse(text, reference);
	return problem ? report_error("image %.300s: %s", text, problem) : 0;
}

static enum pull_when when_to_pull(const Trapbox__Policy *policy)
{
	return policy->pull == TRAPBOX__POLICY__PULL__ALWAYS  ? PULL_ALWAYS
	       : policy->pull == TRAPBOX__POLICY__PULL__NEVER ? PULL_NEVER
							      : PULL_IF_MISSING;
}

static bool shows_progress(const Trapbox__Policy *policy)
{
	return !policy->quiet && isatty(STDERR_FILENO);
}

int images_choose(struct image *image, Trapbox__Policy *given, const struct buffer *stored,
		  const struct state_directory *directory, int scratch)
{
	if (!given->image)
		return given->entrypoint
			       ? report_error(
					 "--entrypoint is for an --image; without one, just give the command")
			       : 0;
	if (given->rootfs)
		return report_error("--image and --rootfs cannot be used together");
	AUTO_POLICY Trapbox__Policy *earlier =
		trapbox__policy__unpack(NULL, stored->length, (const uint8_t *)buffer_text(stored));
	if (stored->length && !earlier->image)
		return report_error("that sandbox was made without an image, so its files cannot go on with "
				    "one; use a new name");
	AUTO_REFERENCE struct image_reference named = {0}, pinned = {0};
	CLEANUP(image_cache_close) struct image_cache cache = {0};
	int err = read_reference(given->image, &named)
			  ?: earlier->image ? read_reference(earlier->image, &pinned)
					    : 0;
	/* Its changes rest on that very image, wherever the tag has moved. */
	if (!err && earlier->image && !*named.digest.hex && streq(named.name, pinned.name))
		named.digest = pinned.digest;
	err = err ?: images_open_cache(&cache, directory, scratch) ?: image_get(&cache, &named, when_to_pull(given), shows_progress(given), image);
	if (!err && earlier->image && !streq(image->id.hex, pinned.digest.hex))
		return report_error("that sandbox was made from the image %s, so it cannot go on with "
				    "another; use a new name",
				    earlier->image);
	if (err)
		return err;
	free(given->image);
	given->image = image_reference_spell(&named, &image->id);
	return 0;
}

static void add_words(struct strings *command, char *const *words)
{
	for (; words && *words; words++)
		strings_add(command, *words);
}

/* As in Docker, another entrypoint does not get the image's Cmd. */
int images_make_command(const struct image *image, const Trapbox__Policy *policy, char *const *arguments,
			struct strings *command)
{
	if (!policy->entrypoint)
		add_words(command, image->config.entrypoint.items);
	else if (*policy->entrypoint)
		strings_add(command, policy->entrypoint);
	/* That is how a Dockerfile clears the one that it has inherited. */
	if (command->count == 1 && !*command->items[0])
		strings_free(command);
	add_words(command, *arguments || policy->entrypoint ? arguments : image->config.command.items);
	return command->count
		       ? 0
		       : report_error("no command to run%s: trapbox run [OPTION...] [--] COMMAND [ARG...]",
				      policy->image ? ", and the image has none" : "");
}

int image_work_open(struct image_work *work)
{
	*work = (struct image_work){.run_fd = -1};
	if (state_directory_open(&work->directory))
		return -EINVAL;
	run_folders_sweep(&work->directory);
	work->run_fd = run_folder_make(&work->directory, &work->run_name);
	return work->run_fd < 0 ? work->run_fd
				: images_open_cache(&work->cache, &work->directory, work->run_fd);
}

void image_work_close(struct image_work *work)
{
	image_cache_close(&work->cache);
	if (work->run_fd >= 0)
		remove_tree(work->directory.runs_fd, work->run_name);
	close_fd(&work->run_fd);
	free(work->run_name);
	state_directory_close(&work->directory);
}

int images_pull_ahead(const Trapbox__Policy *policy)
{
	if (!policy->image || !policy->keep || policy->from)
		return 0;
	AUTO_IMAGE_WORK struct image_work work;
	AUTO_REFERENCE struct image_reference reference = {0};
	AUTO_IMAGE struct image image = IMAGE_INIT;
	const int err = image_work_open(&work) ?: read_reference(policy->image, &reference);
	if (err || faccessat(work.directory.sandboxes_fd, policy->keep, F_OK, 0) == 0)
		return err;
	return image_get(&work.cache, &reference,
			 when_to_pull(policy) == PULL_NEVER ? PULL_NEVER : PULL_IF_MISSING,
			 shows_progress(policy), &image);
}

void images_take_accounts(struct image *image, struct store *store)
{
	static const char *const paths[] = {"/etc/passwd", "/etc/group"};
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		image->accounts[i] = image_open_changed(store, paths[i]);
}

void images_look_for_accounts(struct image *image, const Trapbox__Policy *policy, const char *store_path)
{
	AUTO_STRINGS struct strings unsaid = {0};
	MESSAGES_TO(&unsaid);
	CLEANUP(store_close) struct store store = {0};
	if ((policy->user || image->config.user) && store_open(&store, store_path, STORE_INSPECT) == 0)
		images_take_accounts(image, &store);
}
