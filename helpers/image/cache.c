#include "helpers/image/cache.h"

#include <sys/file.h>

#include "base/message.h"
#include "helpers/image/tree.h"
#include "proto/state.pb-c.h"
#include "vfs/store/format.h"

#define NAMES_FOLDER "names"
#define NAME_MAGIC "trapbox image name "
#define NAME_VERSION 1
#define MAX_NAME_FILE_BYTES (64 << 10)
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

int image_cache_open(struct image_cache *cache, const char *state_path, int scratch, struct image_tools tools)
{
	*cache = (struct image_cache){path_join(state_path, IMAGES_FOLDER), -1, -1, scratch, tools};
	if (mkdir(cache->path, 0700) && errno != EEXIST)
		return report_errno(errno, "%s", cache->path);
	struct stat st;
	cache->fd = or_errno(open(cache->path, FOLDER_FLAGS));
	const int err = cache->fd < 0 ? cache->fd : or_errno(fstat(cache->fd, &st));
	if (err)
		return report_errno(err, "%s", cache->path);
	return st.st_uid == geteuid() && !(st.st_mode & (S_IWGRP | S_IWOTH))
		       ? 0
		       : report_error("%s belongs to another user, or others may write in it", cache->path);
}

void image_cache_close(struct image_cache *cache)
{
	if (!cache->path)
		return;
	free(TAKE(cache->path));
	close_fd(&cache->fd);
	close_fd(&cache->lock);
}

/* The first byte of the lock file stands for the whole cache, and the others for names. */
static int lock_byte(struct image_cache *cache, short type, off_t offset)
{
	static const char *const folders[] = {NAMES_FOLDER, LAYERS_FOLDER, TREES_FOLDER};
	for (size_t i = 0; cache->lock < 0 && i < ARRAY_SIZE(folders); i++)
		mkdirat(cache->fd, folders[i], 0700);
	if (cache->lock < 0)
		cache->lock = or_errno(openat(cache->fd, "lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600));
	struct flock lock = {type, SEEK_SET, offset, 1, 0};
	int err = cache->lock < 0 ? cache->lock : or_errno(fcntl(cache->lock, F_OFD_SETLK, &lock));
	if (err == -EAGAIN && isatty(STDERR_FILENO))
		notice("waiting for another trapbox that is changing the images");
	if (err == -EAGAIN)
		err = or_errno(TEMP_FAILURE_RETRY(fcntl(cache->lock, F_OFD_SETLKW, &lock)));
	return err ? report_errno(err, "locking %s", cache->path) : 0;
}

int image_cache_lock_to_add(struct image_cache *cache, const char *name)
{
	return lock_byte(cache, F_RDLCK, 0)
		       ?: lock_byte(cache, F_WRLCK, 1 + (off_t)checksum_of(name, strlen(name)));
}

int image_cache_lock_to_remove(struct image_cache *cache)
{
	return lock_byte(cache, F_WRLCK, 0);
}

int image_cache_folder(const struct image_cache *cache, const char *kind, const struct digest *digest)
{
	AUTO_FREE char *path = path_join(kind, digest->hex);
	return or_errno(openat(cache->fd, path, FOLDER_FLAGS));
}

int image_cache_take(const struct image_cache *cache, int folder, const char *name, const char *kind,
		     const struct digest *digest)
{
	AUTO_FREE char *path = path_join(kind, digest->hex);
	const int err = or_errno(renameat(folder, name, cache->fd, path));
	return err == -ENOTEMPTY || err == -EEXIST ? 0 : err ?: sync_folder_at(cache->fd, kind);
}

void image_name_free(struct image_name *name)
{
	free(TAKE(name->text));
	free(TAKE(name->stamp));
}

static char *file_of_name(const char *text)
{
	return path_join(NAMES_FOLDER, digest_of(text, strlen(text)).hex);
}

static int read_name_file(const struct image_cache *cache, const char *file, struct image_name *name)
{
	AUTO_BUFFER struct buffer bytes = {0};
	size_t start;
	const int err = read_file_at(cache->fd, file, &bytes, MAX_NAME_FILE_BYTES);
	if (err)
		return err == -ENOENT ? err : report_errno(err, "%s/%s", cache->path, file);
	Trapbox__ImageName *message =
		format_version(&bytes, NAME_MAGIC, &start) == NAME_VERSION && checksum_take(&bytes, start)
			? trapbox__image_name__unpack(NULL, bytes.length - start,
						      (uint8_t *)bytes.data + start)
			: NULL;
	const bool is_sound = message && digest_parse_hex(message->id, &name->id);
	if (is_sound)
		*name = (struct image_name){xstrdup(message->text), name->id, xstrdup(message->stamp)};
	trapbox__image_name__free_unpacked(message, NULL);
	return is_sound ? 0
			: report_error("%s/%s is damaged, or from a newer trapbox; remove it to forget that "
				       "name of an image",
				       cache->path, file);
}

int image_name_read(const struct image_cache *cache, const char *text, struct image_name *name)
{
	AUTO_FREE char *file = file_of_name(text);
	return read_name_file(cache, file, name);
}

int image_name_write(const struct image_cache *cache, const struct image_name *name)
{
	const Trapbox__ImageName message = {PROTOBUF_C_MESSAGE_INIT(&trapbox__image_name__descriptor),
					    name->text, (char *)name->id.hex, name->stamp};
	AUTO_BUFFER struct buffer bytes = {0};
	buffer_printf(&bytes, NAME_MAGIC "%d\n", NAME_VERSION);
	const size_t size = trapbox__image_name__pack(
		&message, (uint8_t *)buffer_reserve(&bytes, trapbox__image_name__get_packed_size(&message)));
	buffer_set_length(&bytes, bytes.length + size);
	checksum_append(&bytes);
	AUTO_FREE char *file = file_of_name(name->text);
	if (file_holds(cache->fd, file, &bytes))
		return 0;
	const char *draft = path_last_name(file);
	int err = write_new_file(cache->scratch, draft, &bytes);
	AUTO_CLOSE int fd = err ?: or_errno(openat(cache->scratch, draft, O_RDONLY | O_CLOEXEC));
	err = fd < 0 ? fd : or_errno(fsync(fd)) ?: or_errno(renameat(cache->scratch, draft, cache->fd, file)) ?: sync_folder_at(cache->fd, NAMES_FOLDER);
	return err ? report_errno(err, "recording the name %s", name->text) : 0;
}

int image_name_remove(const struct image_cache *cache, const char *text)
{
	AUTO_FREE char *file = file_of_name(text);
	return unlinkat(cache->fd, file, 0) ? report_errno(errno, "removing the name %s", text) : 0;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct image_name *)a)->text, ((const struct image_name *)b)->text);
}

int image_names_list(const struct image_cache *cache, struct image_name **names, size_t *count)
{
	AUTO_STRINGS struct strings files = {0};
	AUTO_CLOSE int folder = or_errno(openat(cache->fd, NAMES_FOLDER, FOLDER_FLAGS));
	int err = folder < 0 ? folder : list_folder(folder, &files);
	if (err)
		return err == -ENOENT ? 0 : report_errno(err, "%s/" NAMES_FOLDER, cache->path);
	for (size_t i = 0; i < files.count; i++) {
		AUTO_FREE char *file = path_join(NAMES_FOLDER, files.items[i]);
		struct image_name name = {0};
		err = read_name_file(cache, file, &name);
		if (err && err != -ENOENT)
			return err;
		if (!err)
			APPEND(*names, *count) = name;
	}
	if (*count)
		qsort(*names, *count, sizeof(**names), compare_names);
	return 0;
}

/* It may have been removed between our opening and our locking it. */
static int lock_image(const struct image_cache *cache, const struct digest *id)
{
	AUTO_CLOSE int fd = image_cache_folder(cache, TREES_FOLDER, id);
	const int err = fd < 0 ? fd : or_errno(TEMP_FAILURE_RETRY(flock(fd, LOCK_SH)));
	AUTO_CLOSE int again = err ?: image_cache_folder(cache, TREES_FOLDER, id);
	return again < 0 ? again : fds_share_file(fd, again) ? take_fd(&fd) : -ENOENT;
}

int image_open(struct image *image, const struct image_cache *cache, const struct digest *id)
{
	image_close(image);
	image->id = *id;
	image->fd = lock_image(cache, id);
	if (image->fd == -ENOENT)
		return -ENOENT;
	AUTO_BUFFER struct buffer config = {0};
	image->root = xprintf("%s/" TREES_FOLDER "/%s/" TREE_ROOT, cache->path, id->hex);
	int err = image->fd < 0 ? image->fd : read_file_at(image->fd, TREE_CONFIG, &config, MAX_CONFIG_BYTES);
	if (err)
		return report_error(
			"image %.12s is damaged in the cache (%s); remove it with trapbox image rm", id->hex,
			strerror(-err));
	err = image_config_parse(&config, &image->config);
	return err == -ENOEXEC ? report_error("the cache has it from another machine: for a new sandbox, "
					      "--pull always gets the image for this one")
			       : err;
}

void image_close(struct image *image)
{
	close_fd(&image->fd);
	close_fd(&image->accounts[0]);
	close_fd(&image->accounts[1]);
	free(TAKE(image->root));
	image_config_free(&image->config);
}

int image_read_manifest(int image_folder, struct image_manifest *manifest, struct buffer *bytes)
{
	AUTO_BUFFER struct buffer own = {0};
	const int err = read_file_at(image_folder, TREE_MANIFEST, bytes ?: &own, MAX_MANIFEST_BYTES);
	if (err)
		return report_errno(err, "an image's manifest in the cache");
	AUTO_JSON json_t *document = json_read(bytes ?: &own, "an image's manifest in the cache");
	return document ? image_manifest_parse(document, manifest) : -EINVAL;
}
