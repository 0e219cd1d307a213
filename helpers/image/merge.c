#include "helpers/image/merge.h"

#include "base/message.h"
#include "helpers/image/layer.h"

#define WHITEOUT ".wh."
#define OPAQUE WHITEOUT WHITEOUT ".opq"
#define MAX_LINKS_IN_PATH 40
/* Links could make each entry cost tens of thousands. */
#define MAX_STEPS (100ULL * MAX_ENTRIES)

static bool is_folder(const struct merged_name *name)
{
	return S_ISDIR(name->file->attributes.mode);
}

static struct merged_file *new_file(const struct piece_heading *attributes, const char *extra, size_t size)
{
	struct merged_file *file = xalloc(sizeof(*file) + size + 1);
	*file = (struct merged_file){*attributes, .extra_bytes = size};
	memcpy(file->extra, extra, size);
	return file;
}

static struct merged_file *implied_folder(void)
{
	return new_file(&(struct piece_heading){.mode = S_IFDIR | 0755}, "", 0);
}

/* `file` may be NULL. */
static void set_file(struct merged_name *name, struct merged_file *file)
{
	if (file)
		file->links++;
	if (name->file && !--name->file->links)
		free(name->file);
	name->file = file;
}

static void remove_name(struct merge *merge, struct merged_name *name);

static void remove_children(struct merge *merge, struct merged_name *folder)
{
	while (folder->children)
		// NOLINTNEXTLINE(clang-analyzer-unix.Malloc): each takes itself out of the table.
		remove_name(merge, folder->children);
}

static void remove_name(struct merge *merge, struct merged_name *name)
{
	remove_children(merge, name);
	if (name->parent)
		HASH_DEL(name->parent->children, name);
	set_file(name, NULL);
	merge->name_count--;
	free(name);
}

static struct merged_name *child_of(const struct merged_name *folder, const char *name)
{
	struct merged_name *child;
	HASH_FIND_STR(folder->children, name, child);
	return child;
}

/* It has no file yet. */
static int add_name(struct merge *merge, struct merged_name *folder, const char *name,
		    struct merged_name **added)
{
	const size_t length = strlen(name), path_length = folder->path_length + 1 + length;
	if (length > NAME_MAX || path_length >= PATH_MAX)
		return -ENAMETOOLONG;
	if (starts_with(name, WHITEOUT))
		return -EINVAL;
	if (++merge->entry_count > MAX_ENTRIES)
		return -E2BIG;
	struct merged_name *child = *added = xalloc(sizeof(*child) + length + 1);
	*child = (struct merged_name){folder, .path_length = path_length};
	memcpy(child->name, name, length);
	HASH_ADD_STR(folder->children, name, child);
	merge->name_count++;
	return 0;
}

struct search {
	bool makes_folders;
	int links;
	struct merged_name *at;
};

static int follow(struct merge *merge, struct search *search, const char *path);

static int step(struct merge *merge, struct search *search, const char *name)
{
	struct merged_name *folder = search->at, *child = child_of(folder, name);
	if (++merge->steps > MAX_STEPS)
		return -ELOOP;
	if (!is_folder(folder))
		return -ENOTDIR;
	if (is_dot_or_dot_dot(name)) {
		search->at = name[1] && folder->parent ? folder->parent : folder;
		return 0;
	}
	if (child && S_ISLNK(child->file->attributes.mode))
		return ++search->links > MAX_LINKS_IN_PATH ? -ELOOP
							   : follow(merge, search, child->file->extra);
	const int err = child ? 0 : search->makes_folders ? add_name(merge, folder, name, &child) : -ENOENT;
	if (err)
		return err;
	if (!child->file)
		set_file(child, implied_folder());
	search->at = child;
	return 0;
}

static int follow(struct merge *merge, struct search *search, const char *path)
{
	AUTO_FREE char *names = xstrdup(path);
	int err = 0;
	if (*path == '/')
		search->at = merge->top;
	for (char *rest, *name = strtok_r(names, "/", &rest); name && !err; name = strtok_r(NULL, "/", &rest))
		err = step(merge, search, name);
	return err;
}

/* The folder of a path in an archive, and its last name, which is empty for the top. */
struct place {
	char *path;
	const char *name;
	struct merged_name *folder;
};

static void place_free(struct place *place)
{
	free(place->path);
}

static void spell_place(const char *spelled, struct place *place)
{
	AUTO_FREE char *absolute = xprintf("/%s", spelled);
	place->path = path_normalize(absolute);
	char *slash = strrchr(place->path, '/');
	*slash = '\0';
	place->name = slash + 1;
}

static int find_folder(struct merge *merge, struct place *place, bool makes_folders)
{
	struct search search = {makes_folders, .at = merge->top};
	const int err = follow(merge, &search, place->path);
	place->folder = search.at;
	return err ?: is_folder(search.at) ? 0 : -ENOTDIR;
}

static void clear_lower(struct merge *merge, struct merged_name *folder);

/* A whiteout spares what its own layer has put there, wherever that stands in the archive. */
static void white_out(struct merge *merge, struct merged_name *name)
{
	if (name->made_in == merge->layer_count)
		clear_lower(merge, name);
	else
		remove_name(merge, name);
}

static void clear_lower(struct merge *merge, struct merged_name *folder)
{
	struct merged_name *child, *next;
	if (folder->cleared_in == merge->layer_count)
		return;
	folder->cleared_in = merge->layer_count;
	HASH_ITER(hh, folder->children, child, next)
		white_out(merge, child);
}

static int add_whiteout(struct merge *merge, struct place *place)
{
	const int err = find_folder(merge, place, false);
	struct merged_name *victim = err ? NULL : child_of(place->folder, place->name + strlen(WHITEOUT));
	if (!err && streq(place->name, OPAQUE))
		clear_lower(merge, place->folder);
	else if (victim)
		white_out(merge, victim);
	return err == -ELOOP ? err : 0;
}

static int find_linked(struct merge *merge, const char *target, struct merged_file **file)
{
	CLEANUP(place_free) struct place place;
	spell_place(target, &place);
	const struct merged_name *name =
		find_folder(merge, &place, false) ? NULL : child_of(place.folder, place.name);
	*file = name && !is_folder(name) ? name->file : NULL;
	return *file ? 0 : -ENOLINK;
}

static struct merged_file *file_of(const struct merge *merge, const struct piece *piece, uint64_t number)
{
	const struct piece_heading *heading = &piece->heading;
	struct merged_file *file = S_ISDIR(heading->mode)
					   ? new_file(heading, piece->xattrs, piece->xattr_bytes)
					   : new_file(heading, piece->target, strlen(piece->target));
	file->attributes.mode = S_ISLNK(heading->mode) ? S_IFLNK | ACCESSPERMS : heading->mode;
	file->layer = merge->layer_count - 1;
	file->number = number;
	return file;
}

static int add_entry(struct merge *merge, const struct piece *piece, uint64_t number)
{
	CLEANUP(place_free) struct place place;
	spell_place(piece->path, &place);
	/* The second is AUFS's own folder, in old images. */
	if (starts_with(place.name, WHITEOUT) || starts_with(place.path, "/" WHITEOUT WHITEOUT))
		return add_whiteout(merge, &place);
	const bool is_link = piece->heading.kind == PIECE_HARD_LINK,
		   makes_folder = !is_link && S_ISDIR(piece->heading.mode);
	struct merged_file *linked = NULL;
	int err = (is_link ? find_linked(merge, piece->target, &linked) : 0)
			  ?: find_folder(merge, &place, true);
	if (err || (!*place.name && !makes_folder))
		return err ?: -EISDIR;
	struct merged_name *name = *place.name ? child_of(place.folder, place.name) : merge->top;
	err = name ? 0 : add_name(merge, place.folder, place.name, &name);
	if (err)
		return err;
	set_file(name, linked ?: file_of(merge, piece, number));
	if (!makes_folder)
		remove_children(merge, name);
	for (; name && name->made_in != merge->layer_count; name = name->parent)
		name->made_in = merge->layer_count;
	return 0;
}

static int report_entry(int err, const char *label, const struct piece *piece)
{
	if (err == -E2BIG)
		return report_error("%s: the image has more than the limit of %d entries", label,
				    MAX_ENTRIES);
	if (err == -ENOLINK)
		return report_error("%s: %.200s is a hard link to %.200s, which is no file of the image",
				    label, piece->path, piece->target);
	if (err == -EINVAL)
		return report_error("%s: %.200s is inside a whiteout", label, piece->path);
	return report_errno(err, "%s: %.200s", label, piece->path);
}

int merge_add(struct merge *merge, int folder, const char *label, struct digest *diff_id)
{
	AUTO_STREAM FILE *index = stream_of(or_errno(openat(folder, LAYER_INDEX, O_RDONLY | O_CLOEXEC)), "r");
	CLEANUP(piece_free) struct piece piece = {0};
	char line[sizeof(INDEX_FIRST_LINE)];
	if (!index)
		return report_errno(errno, "%s: its index in the cache", label);
	merge->layer_count++;
	const bool is_ours = fgets(line, sizeof(line), index) && streq(line, INDEX_FIRST_LINE);
	for (uint64_t number = 0; is_ours && piece_read(index, &piece) == 0; number++) {
		if (piece.heading.kind == PIECE_END && digest_parse_hex(piece.bytes.data, diff_id))
			return 0;
		if (piece.heading.kind > PIECE_HARD_LINK)
			break;
		merge->name_bytes += piece.bytes.length;
		if (merge->name_bytes > MAX_NAME_BYTES || ++merge->steps > MAX_STEPS)
			return report_error(
				"%s: the image's names and attributes are over the limit of %d MiB", label,
				MAX_NAME_BYTES >> 20);
		const int err = add_entry(merge, &piece, number);
		if (err)
			return report_entry(err, label, &piece);
	}
	return report_error("%s: its index in the cache is damaged, or from a newer trapbox; remove the "
			    "images that have it",
			    label);
}

const struct merged_file *merge_find(struct merge *merge, const char *path)
{
	struct search search = {.at = merge->top};
	return follow(merge, &search, path) == 0 && S_ISREG(search.at->file->attributes.mode)
		       ? search.at->file
		       : NULL;
}

void merge_begin(struct merge *merge)
{
	*merge = (struct merge){NEW(struct merged_name), .name_count = 1};
	set_file(merge->top, implied_folder());
}

void merge_free(struct merge *merge)
{
	if (merge->top)
		remove_name(merge, TAKE(merge->top));
}
