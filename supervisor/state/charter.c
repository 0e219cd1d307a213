#include "supervisor/state/charter.h"

#include "base/message.h"
#include "proto/state.pb-c.h"
#include "supervisor/control/frames.h"
#include "vfs/store/format.h"
#include "vfs/store/snapshot.h"

#define CHARTER_MAGIC "trapbox charter "
#define CHARTER_VERSION 1
#define CHARTER_MAX_BYTES ((size_t)1 << 30)

void charter_free(struct charter *charter)
{
	buffer_free(&charter->manifest);
	granted_mounts_free(&charter->granted);
	strings_free(&charter->own_secrets.paths);
	charter->exists = false;
}

void charter_pack(const struct charter *charter, struct buffer *out)
{
	const struct strings *projects = &charter->granted.projects, *images = &charter->granted.images,
			     *secrets = &charter->own_secrets.paths;
	AUTO_FREE ProtobufCBinaryData *project_list = bytes_of_strings(projects->items, projects->count),
				      *image_list = bytes_of_strings(images->items, images->count),
				      *secret_list = bytes_of_strings(secrets->items, secrets->count);
	const Trapbox__Charter *message =
		MESSAGE(Charter, charter, .folder = charter->folder,
			.manifest = {charter->manifest.length, (uint8_t *)charter->manifest.data},
			.n_projects = projects->count, .projects = project_list, .n_images = images->count,
			.images = image_list, .n_own_secrets = secrets->count, .own_secrets = secret_list);
	buffer_printf(out, CHARTER_MAGIC "%d\n", CHARTER_VERSION);
	uint8_t *room = (uint8_t *)buffer_reserve(out, trapbox__charter__get_packed_size(message));
	buffer_set_length(out, out->length + trapbox__charter__pack(message, room));
	checksum_append(out);
}

int charter_unpack(struct buffer *bytes, struct charter *charter)
{
	size_t start;
	if (format_version(bytes, CHARTER_MAGIC, &start) != CHARTER_VERSION || !checksum_take(bytes, start))
		return -EBADMSG;
	AUTO_MESSAGE Trapbox__Charter *message =
		trapbox__charter__unpack(NULL, bytes->length - start, (uint8_t *)bytes->data + start);
	if (!message || !message->manifest.len)
		return -EBADMSG;
	if (message->folder != charter->folder)
		return 0;
	charter->exists = true;
	buffer_add(&charter->manifest, message->manifest.data, message->manifest.len);
	return strings_of_bytes(&charter->granted.projects, message->projects, message->n_projects)
	    ?: strings_of_bytes(&charter->granted.images, message->images, message->n_images)
	    ?: strings_of_bytes(&charter->own_secrets.paths, message->own_secrets, message->n_own_secrets);
}

int charter_save(const struct charter *charter)
{
	AUTO_BUFFER struct buffer bytes = {0};
	charter_pack(charter, &bytes);
	AUTO_FREE char *name = charter_file_name(charter->name);
	AUTO_CLOSE int folder = charters_folder_open(charter->directory, true);
	/* Writing nothing lets a sandbox start on a full disk. */
	if (folder >= 0 && file_holds(folder, name, &bytes))
		return 0;
	int err = folder < 0 ? folder
			     : store_entry_replace(host_store_folder(folder), name, &bytes, charter->exists);
	return err ? report_errno(err, "%s/" CHARTERS_FOLDER "/%s", charter->directory->path, name) : 0;
}

/* After a failure, the next change to one of them only needs the user's leave. */
static void save_secrets(struct own_secrets *secrets)
{
	charter_save(CONTAINER_OF(secrets, struct charter, own_secrets));
}

int charter_begin(struct charter *charter, const struct state_directory *directory, const char *name,
		  int sandbox_fd)
{
	struct stat st = {0};
	int err = or_errno(fstat(sandbox_fd, &st));
	*charter = (struct charter){
		.own_secrets.save = save_secrets, .directory = directory, .name = name, .folder = st.st_ino};
	return err ? sandbox_folder_report(err, name) : 0;
}

int charter_read(struct charter *charter, const struct state_directory *directory, const char *name,
		 int sandbox_fd)
{
	int err = charter_begin(charter, directory, name, sandbox_fd);
	if (err)
		return err;
	AUTO_FREE char *file = charter_file_name(name);
	AUTO_BUFFER struct buffer bytes = {0};
	AUTO_CLOSE int folder = charters_folder_open(directory, false);
	err = folder < 0 ? folder : read_file_at(folder, file, &bytes, CHARTER_MAX_BYTES) ?: charter_unpack(&bytes, charter);
	if (err == -EBADMSG)
		return report_error("%s/" CHARTERS_FOLDER
				    "/%s is damaged, or from a newer trapbox; if you remove "
				    "it, the sandbox's own manifest is believed",
				    directory->path, file);
	return err && err != -ENOENT ? report_errno(err, "%s/" CHARTERS_FOLDER "/%s", directory->path, file)
				     : 0;
}

int charter_impose(const struct charter *charter, struct manifest *manifest)
{
	AUTO_BUFFER struct buffer bytes = {0};
	buffer_add(&bytes, charter->manifest.data, charter->manifest.length);
	struct manifest own;
	manifest_init(&own);
	int err = manifest_unpack(&bytes, &own);
	manifest_free(manifest);
	manifest->policy = own.policy;
	manifest->hidden = own.hidden;
	return err ? report_errno(err, "the sandbox's charter") : 0;
}

void charter_set_manifest(struct charter *charter, const struct buffer *policy,
			  const struct hide_rules *hidden)
{
	buffer_free(&charter->manifest);
	manifest_pack(false, policy, hidden, &charter->manifest);
}

static int stop_at_link(const struct dirent64 *entry, void *folder_fd)
{
	char target[PATH_MAX];
	const bool may_be_link = (entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN) &&
				 !streq(entry->d_name, TAG_DRAFT_NAME);
	return may_be_link && read_link_at(*(int *)folder_fd, entry->d_name, target) == 0 ? -ELOOP : 0;
}

int charter_read_manifest(struct charter *charter, const struct state_directory *directory, const char *name,
			  int sandbox_fd, struct manifest *manifest)
{
	AUTO_CHARTER struct charter unwanted = {0};
	charter = charter ?: &unwanted;
	*manifest = (struct manifest){0};
	/* Whoever opens the store next is not confined, and would write through it. */
	if (visit_folder(sandbox_fd, stop_at_link, &sandbox_fd) == -ELOOP)
		return report_error("sandbox %s has a symbolic link among its records, which trapbox never "
				    "makes; nothing was changed",
				    name);
	int err = manifest_read(sandbox_fd, manifest);
	err = err ? manifest_report(err, name) : charter_read(charter, directory, name, sandbox_fd);
	if (err || !charter->exists)
		return err;
	AUTO_BUFFER struct buffer claimed = {0};
	manifest_pack(false, &manifest->policy, &manifest->hidden, &claimed);
	if (!manifest->is_missing && (claimed.length != charter->manifest.length ||
				      memcmp(claimed.data, charter->manifest.data, claimed.length) != 0))
		notice("sandbox %s: its manifest differs from its charter, which is what counts", name);
	return charter_impose(charter, manifest);
}
