/* An OCI layout, an archive of one, or the output of `docker save` as a source. An archive is unpacked as a
 * layer would be. */
#include "base/message.h"
#include "helpers/image/merge.h"
#include "helpers/image/source.h"

#define OCI_INDEX "index.json"
#define DOCKER_INDEX "manifest.json"

struct local_source {
	struct source source;
	const char *path;
	int folder;
	struct merge archive; /* with no top for a layout */
	json_t *paths;        /* by digest, where those are not the names */
};

static int open_regular(int folder, const char *path)
{
	AUTO_CLOSE int handle = or_errno(openat(folder, path, O_PATH | O_CLOEXEC));
	struct stat st;
	const int err = handle < 0 ? handle : or_errno(fstat(handle, &st));
	return err
		       ?: S_ISREG(st.st_mode) ? reopen_fd(handle, O_RDONLY)
		  : S_ISDIR(st.st_mode)       ? -EISDIR
					      : -ENXIO;
}

static int open_member(struct local_source *local, const char *path)
{
	if (!local->archive.top)
		return open_regular(local->folder, path);
	const struct merged_file *file = merge_find(&local->archive, path);
	return file ? open_regular(local->folder, short_printf(LAYER_FILES "/%lu", file->number).text)
		    : -ENOENT;
}

static json_t *read_member(struct local_source *local, const char *path, struct buffer *bytes)
{
	AUTO_CLOSE int fd = open_member(local, path);
	const int err = fd < 0 ? fd : read_to_end(fd, bytes, MAX_MANIFEST_BYTES);
	AUTO_FREE char *label = xprintf("%s: %s", local->path, path);
	if (err)
		report_errno(err, "%s", label);
	return err ? NULL : json_read(bytes, label);
}

static int copy(struct source *source, const struct blob *blob, UNUSED bool is_manifest, int out)
{
	struct local_source *local = CONTAINER_OF(source, struct local_source, source);
	AUTO_FREE char *usual = xprintf("blobs/sha256/%s", blob->digest.hex);
	const char *path = json_text(local->paths, blob->digest.hex) ?: usual;
	AUTO_CLOSE int fd = open_member(local, path);
	struct stat st;
	int err = fd < 0 ? fd : or_errno(fstat(fd, &st));
	if (!err && (uint64_t)st.st_size != blob->size)
		return report_error("%s: %s has %ld bytes, and should have %lu", local->path, path,
				    st.st_size, blob->size);
	err = err ?: copy_contents(fd, out);
	return err ? report_errno(err, "%s: %s", local->path, path) : 0;
}

static void close_local(struct source *source)
{
	struct local_source *local = CONTAINER_OF(source, struct local_source, source);
	close_fd(&local->folder);
	merge_free(&local->archive);
	json_decref(local->paths);
	free(local);
}

static int unpack_archive(struct local_source *local, const struct image_cache *cache, int staging)
{
	AUTO_CLOSE int fd = open_regular(AT_FDCWD, local->path);
	if (fd == -EISDIR || fd == -ENXIO)
		return report_error("%s is %s", local->path,
				    fd == -EISDIR ? "a folder; write oci:DIR for a layout"
						  : "not a regular file; save the archive to one");
	local->folder = fd < 0 ? fd : or_errno(mkdirat(staging, "archive", 0700)) ?: or_errno(openat(staging, "archive", O_PATH | O_CLOEXEC));
	if (local->folder < 0)
		return report_errno(local->folder, "%s", local->path);
	struct allowance allowance = whole_allowance(cache);
	merge_begin(&local->archive);
	return layer_unpack(&(struct unpack_order){fd, local->folder, local->path, &allowance,
						   cache->tools.confine_unpacker})
		       ?: merge_add(&local->archive, local->folder, local->path, &(struct digest){0});
}

static bool has_several_images(const json_t *index, struct buffer *tags)
{
	const json_t *entries = json_object_get(index, "manifests"), *entry;
	const char *first = NULL;
	bool differs = false;
	size_t i;
	json_array_foreach(entries, i, entry)
	{
		const char *tag = json_text(json_object_get(entry, "annotations"), TAG_ANNOTATION) ?: "";
		first = first ?: tag;
		differs |= !streq(first, tag) &&
			   !json_equal(json_object_get(entry, "digest"),
				       json_object_get(json_array_get(entries, 0), "digest"));
		if (i < 20)
			buffer_printf(tags, " %.64s", tag);
	}
	return differs;
}

static int open_oci(struct local_source *local, const char *tag)
{
	AUTO_BUFFER struct buffer tags = {0};
	AUTO_JSON json_t *index = read_member(local, OCI_INDEX, &local->source.first);
	local->source.tag = tag;
	if (!index || !is_image_index(index))
		return index ? report_error("%s: " OCI_INDEX " lists no manifests", local->path) : -EINVAL;
	return !tag && has_several_images(index, &tags)
		       ? report_error("%s has several images; add :TAG, with one of:%s", local->path,
				      tags.data)
		       : 0;
}

static bool is_same_name(const char *a, const char *b)
{
	AUTO_REFERENCE struct image_reference first = {0}, second = {0};
	return a && !image_reference_parse(a, &first) && !image_reference_parse(b, &second) &&
	       (streq(first.name, second.name) || streq(first.tag ?: "", b));
}

static const json_t *choose_saved_image(const struct local_source *local, const json_t *images,
					const char *tag)
{
	AUTO_BUFFER struct buffer names = {0};
	const json_t *image, *name;
	size_t i, j;
	if (!tag && json_array_size(images) == 1)
		return json_array_get(images, 0);
	json_array_foreach(images, i, image)
	{
		json_array_foreach(json_object_get(image, "RepoTags"), j, name)
		{
			if (tag && is_same_name(json_string_value(name), tag))
				return image;
			if (names.length < PATH_MAX)
				buffer_printf(&names, " %.200s", json_string_value(name) ?: "");
		}
	}
	report_error("%s has %s%s; add :NAME:TAG, with one of:%s", local->path,
		     tag ? "no " : "several images, or none", tag ?: "", buffer_text(&names));
	return NULL;
}

/* Docker names a config by its digest, and the config has those of the layers. */
static int describe_member(struct local_source *local, const char *path, bool is_config,
			   struct blob *descriptor, const char **type)
{
	AUTO_CLOSE int fd = path ? open_member(local, path) : -ENOENT;
	const int err = fd < 0 ? fd : digest_of_file(fd, &descriptor->digest, &descriptor->size);
	if (err || !path)
		return report_errno(err, "%s: %.200s", local->path,
				    path ?: "a file that " DOCKER_INDEX " should name");
	AUTO_FREE char *stem = xstrndup(path_last_name(path), strcspn(path_last_name(path), "."));
	struct digest named;
	if (is_config && digest_parse_hex(stem, &named) && !streq(named.hex, descriptor->digest.hex))
		return report_error("%s: %s does not have the digest that it is named by", local->path, path);
	json_object_set_new(local->paths, descriptor->digest.hex, json_string(path));
	*type = layer_media_type(fd);
	return 0;
}

static int open_saved(struct local_source *local, const char *tag)
{
	AUTO_BUFFER struct buffer bytes = {0};
	AUTO_JSON json_t *images = read_member(local, DOCKER_INDEX, &bytes);
	const json_t *image = images ? choose_saved_image(local, images, tag) : NULL,
		     *layers = json_object_get(image, "Layers");
	AUTO_FREE struct image_manifest *manifest = NEW(struct image_manifest);
	const char *types[MAX_LAYERS];
	manifest->layer_count = json_array_size(layers);
	if (!image || manifest->layer_count > MAX_LAYERS)
		return image ? report_error("the image has %zu layers, and the limit is %d",
					    manifest->layer_count, MAX_LAYERS)
			     : -EINVAL;
	local->paths = json_object();
	int err = describe_member(local, json_text(image, "Config"), true, &manifest->config, types);
	for (size_t i = 0; !err && i < manifest->layer_count; i++)
		err = describe_member(local, json_string_value(json_array_get(layers, i)), false,
				      &manifest->layers[i], &types[i]);
	if (!err)
		image_manifest_write(manifest, types, &local->source.first);
	return err;
}

int local_source_open(struct source **source, const struct image_cache *cache,
		      const struct image_reference *reference, int staging)
{
	struct local_source *local = NEW(struct local_source);
	*local = (struct local_source){{copy, .close = close_local}, reference->place, .folder = -1};
	*source = &local->source;
	if (reference->transport == IN_OCI_LAYOUT) {
		local->folder = or_errno(open(local->path, O_PATH | O_DIRECTORY | O_CLOEXEC));
		return local->folder < 0 ? report_errno(local->folder, "%s", local->path)
					 : open_oci(local, reference->tag);
	}
	const int err = unpack_archive(local, cache, staging);
	if (err)
		return err;
	/* Few users know which of the two their tool has written, and some tools write both. */
	const bool is_oci = merge_find(&local->archive, OCI_INDEX),
		   is_saved = merge_find(&local->archive, DOCKER_INDEX);
	if (!is_oci && !is_saved)
		return report_error(
			"%s has neither " OCI_INDEX " nor " DOCKER_INDEX
			", so it holds no image. For a root file system, unpack it and give --rootfs",
			local->path);
	return is_oci && (!is_saved || reference->transport == IN_OCI_ARCHIVE)
		       ? open_oci(local, reference->tag)
		       : open_saved(local, reference->tag);
}

int local_source_stamp(const struct image_reference *reference, char **stamp)
{
	const bool is_layout = reference->transport == IN_OCI_LAYOUT;
	AUTO_FREE char *path = is_layout ? path_join(reference->place, OCI_INDEX) : xstrdup(reference->place);
	AUTO_CLOSE int fd = open_regular(AT_FDCWD, path);
	struct stat st = {0};
	struct digest contents = {0};
	if (is_layout && fd == -ENOTDIR)
		return report_error(
			"%s is not a folder; write oci-archive:FILE or docker-archive:FILE for an archive",
			reference->place);
	if (fd < 0 && (is_layout || (fd != -EISDIR && fd != -ENXIO)))
		return report_errno(fd, "%s", path);
	fstat(fd, &st);
	/* The index is small, and names all else by its digest. */
	const bool is_hashed = is_layout && st.st_size <= MAX_MANIFEST_BYTES &&
			       digest_of_file(fd, &contents, &(uint64_t){0}) == 0;
	*stamp = is_hashed ? xstrdup(contents.hex)
			   : xprintf("%lu %ld %ld.%ld %ld.%ld", st.st_ino, st.st_size, st.st_mtim.tv_sec,
				     st.st_mtim.tv_nsec, st.st_ctim.tv_sec, st.st_ctim.tv_nsec);
	return 0;
}
