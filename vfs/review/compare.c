/* Whether two files differ in anything that leaves a sandbox. */
#include <sys/xattr.h>

#include "vfs/review/files.h"

int host_xattrs_visit(const char *path, xattr_visitor *visit, void *context)
{
	NOT_ZEROED char names[XATTR_LIST_MAX];
	int size = or_errno(listxattr(path, names, sizeof(names))),
	    err = size == -EOPNOTSUPP ? 0 : MIN(size, 0);
	AUTO_BUFFER struct buffer value = {0};
	for (int offset = 0; !err && offset < size; offset += (int)strlen(names + offset) + 1) {
		buffer_set_length(&value, 0);
		int length = or_errno(getxattr(path, names + offset, buffer_reserve(&value, XATTR_SIZE_MAX),
					       XATTR_SIZE_MAX));
		buffer_set_length(&value, MAX(length, 0));
		err = length < 0 ? 0 : visit(names + offset, &value, context);
	}
	return err;
}

struct visiting {
	xattr_visitor *visit;
	void *context;
};

static int visit_if_users(const char *name, const struct buffer *value, void *context)
{
	const struct visiting *visiting = context;
	return starts_with(name, "user.") ? visiting->visit(name, value, visiting->context) : 0;
}

int view_xattrs_visit(const struct file_view *view, const struct file *file, xattr_visitor *visit,
		      void *context)
{
	int err = 0;
	for (const struct xattr *xattr = file->inode ? file->inode->xattrs : NULL; xattr && !err;
	     xattr = xattr->next)
		err = visit_if_users(xattr->name, &xattr->value, &(struct visiting){visit, context});
	if (file->inode || !(file_is_folder(file) || S_ISREG(file->version.mode)))
		return err;
	AUTO_CLOSE int handle = host_files_handle(view->host, file->source);
	return handle < 0 ? handle
			  : host_xattrs_visit(fd_path(handle).text, visit_if_users,
					      &(struct visiting){visit, context});
}

static int add_as_text(const char *name, const struct buffer *value, void *texts)
{
	AUTO_BUFFER struct buffer text = {0};
	for (size_t i = 0; i < value->length; i++)
		buffer_printf(&text, "%02x", (unsigned char)value->data[i]);
	buffer_printf(&text, " %s", name);
	strings_add_owned(texts, buffer_take(&text));
	return 0;
}

static bool xattrs_are_equal(const struct file_view *a_view, const struct file *a,
			     const struct file_view *b_view, const struct file *b)
{
	AUTO_STRINGS struct strings of_a = {0}, of_b = {0};
	view_xattrs_visit(a_view, a, add_as_text, &of_a);
	view_xattrs_visit(b_view, b, add_as_text, &of_b);
	strings_sort(&of_a);
	bool are_equal = of_a.count == of_b.count;
	for (size_t i = 0; are_equal && i < of_b.count; i++)
		are_equal = sorted_strings_contain(&of_a, of_b.items[i]);
	return are_equal;
}

static bool have_equal_contents(const struct file_view *a_view, const struct file *a,
				const struct file_view *b_view, const struct file *b)
{
	const bool sizes_count = !view_may_substitute(a_view, a) && !view_may_substitute(b_view, b);
	if ((sizes_count && a->version.size != b->version.size) || a->is_damaged || b->is_damaged)
		return false;
	if ((sizes_count && !a->version.size) ||
	    (a->inode && b->inode && a->inode->id == b->inode->id && a->inode->epoch == b->inode->epoch))
		return true;
	AUTO_CLOSE int a_fd = view_open(a_view, a), b_fd = view_open(b_view, b);
	const off_t size = sizes_count ? (off_t)a->version.size : lseek(a_fd, 0, SEEK_END);
	return (sizes_count || (size >= 0 && size == lseek(b_fd, 0, SEEK_END))) &&
	       contents_are_equal(a_fd, b_fd, size);
}

/* Owners and set-id bits never leave for the host, but they go into a commit. */
static bool differ_in_image(const struct file_view *a_view, const struct file *a,
			    const struct file_view *b_view, const struct file *b)
{
	if (!a_view->host->tree.records)
		return false;
	const struct stat first = view_owner(a_view, a), second = view_owner(b_view, b);
	return first.st_uid != second.st_uid || first.st_gid != second.st_gid ||
	       ((a->version.mode ^ b->version.mode) & (S_ISUID | S_ISGID));
}

bool files_are_alike(const struct file_view *a_view, const struct file *a, const struct file_view *b_view,
		     const struct file *b)
{
	const mode_t type = a->version.mode & S_IFMT;
	if (type != (b->version.mode & S_IFMT))
		return false;
	if (!type || (!a->inode && !b->inode && files_have_one_source(a, b)))
		return true;
	if (differ_in_image(a_view, a, b_view, b))
		return false;
	if (type == S_IFLNK) {
		char a_target[PATH_MAX], b_target[PATH_MAX];
		return !view_read_link(a_view, a, a_target) && !view_read_link(b_view, b, b_target) &&
		       streq(a_target, b_target);
	}
	return !((a->version.mode ^ b->version.mode) & CARRIED_MODE_BITS) &&
	       (type != S_IFREG || have_equal_contents(a_view, a, b_view, b)) &&
	       xattrs_are_equal(a_view, a, b_view, b);
}
