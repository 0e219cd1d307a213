/* The files that trapbox writes for the guest: accounts and name service in /etc, git's identity, dpkg's
 * locks. */
#include "base/message.h"
#include "emulation/net/network.h"
#include "supervisor/view/view.h"
#include "vfs/fs/overlay/overlay.h"

#define MAX_ACCOUNTS_BYTES (4 << 20)
#define FIRST_PERSONAL_ID 1000
#define NOBODY_ID 65534
/* The same in every sandbox. The host's would tell which machine this is. */
#define MACHINE_ID "74726170626f782073616e64626f7830\n"

/* A line of passwd or group, cut up in place. */
struct account {
	const char *name;
	uint64_t id;
	char *rest; /* the fields after the id */
};

static bool parse_account(char *line, struct account *account)
{
	account->name = strsep(&line, ":");
	strsep(&line, ":");
	const char *id = strsep(&line, ":");
	account->rest = line;
	return line && parse_decimal(id, UINT32_MAX, &account->id);
}

char *home_of_caller(void)
{
	AUTO_BUFFER struct buffer passwd = {0};
	read_file_at(AT_FDCWD, "/etc/passwd", &passwd, MAX_ACCOUNTS_BYTES);
	uid_t uid = geteuid();
	FOR_EACH_LINE(line, &passwd) {
		struct account account;
		if (!parse_account(line, &account) || account.id != uid)
			continue;
		strsep(&account.rest, ":");
		strsep(&account.rest, ":");
		const char *home = strsep(&account.rest, ":");
		return home && *home == '/' ? path_normalize(home) : NULL;
	}
	return NULL;
}

void view_read_file(struct vfs *vfs, const char *path, struct buffer *text)
{
	struct vfs_node *node;
	struct vfs_opened opened;
	if (view_find_node(vfs, path, &node) || vfs_type(node) != S_IFREG ||
	    vfs_may_open(node, &(struct vfs_user){.privileged = true}, O_RDONLY) ||
	    vfs_open(node, O_RDONLY, &opened))
		return;
	if (read_to_end(opened.fd, text, MAX_ACCOUNTS_BYTES))
		buffer_free(text);
	close(opened.fd);
}

static int generate(struct vfs_node *dir, const char *name, const char *text)
{
	struct vfs_new file = {.mode = S_IFREG | 0644, .uid = dir->attr->st_uid, .gid = dir->attr->st_gid};
	struct vfs_node *node;
	int err = overlay_generate(dir, name, &file, text, &node);
	return err ? report_errno(err, "writing the guest's %s", name) : 0;
}

/* One of the two files of accounts, and the guest's own line in it. */
struct account_file {
	const char *name;
	uint32_t id;
	const char *rest; /* of that line, after the id */
	bool lists_members;
};

/* The host's accounts for services stay, since they own its system files. Those of people do not. */
static void filter_host_accounts(struct buffer *host, const struct account_file *file, struct buffer *out)
{
	FOR_EACH_LINE(line, host) {
		struct account account;
		if (!parse_account(line, &account) || account.id == file->id ||
		    streq(account.name, VIEW_USER_NAME))
			continue;
		if (account.id < FIRST_PERSONAL_ID || account.id == NOBODY_ID)
			buffer_printf(out, "%s:x:%u:%s\n", account.name, (unsigned)account.id,
				      file->lists_members ? "" : account.rest);
	}
}

static bool has_account(struct buffer *accounts, uint32_t id)
{
	struct account account;
	FOR_EACH_LINE(line, accounts)
		if (parse_account(line, &account) && account.id == id)
			return true;
	return false;
}

static int generate_accounts(const struct view *view, struct vfs_node *etc, const struct account_file *file)
{
	AUTO_BUFFER struct buffer present = {0}, text = {0};
	view_read_file(etc->mount->vfs, short_printf("/etc/%s", file->name).text, &present);
	AUTO_FREE char *own =
		xprintf("%s:x:%u:%s\n", file->id ? VIEW_USER_NAME : "root", file->id, file->rest);
	if (view_has_own_root(view)) {
		bool lacks_newline = present.length && present.data[present.length - 1] != '\n';
		buffer_printf(&text, "%s%s%s", buffer_text(&present), lacks_newline ? "\n" : "", own);
		if (has_account(&present, file->id))
			return 0;
	} else {
		buffer_add_text(&text, file->id ? "" : own);
		filter_host_accounts(&present, file, &text);
		buffer_add_text(&text, file->id ? own : "");
	}
	return generate(etc, file->name, text.data);
}

static int generate_etc(const struct view *view, struct vfs *vfs)
{
	const struct view_entry *over = view_entry_over(view, "/etc");
	if (over->origin != FROM_SYSTEM && over->origin != FROM_IMAGE)
		return 0;
	struct vfs_node *etc;
	int err = view_find_node(vfs, "/etc", &etc);
	if (err == -ENOENT && over->mount == vfs->root->mount)
		err = overlay_generate(vfs->root, "etc", &(struct vfs_new){.mode = S_IFDIR | 0755}, NULL,
				       &etc);
	if (err || !vfs_is_dir(etc) || etc->mount != over->mount)
		return 0;

	err = view_has_own_root(view) ? 0 : generate(etc, "machine-id", MACHINE_ID);
	if (err)
		return err;
	const char *home = strpbrk(view->home, ":\n") ? "/" : view->home;
	struct vfs_node *bash;
	const char *shell =
		view_has_own_root(view) || view_find_node(vfs, "/bin/bash", &bash) ? "/bin/sh" : "/bin/bash";
	AUTO_FREE char *user = xprintf("%u::%s:%s", view->gid, home, shell);
	const char *hosts =
		"127.0.0.1\tlocalhost " SANDBOX_HOST_NAME "\n::1\tlocalhost ip6-localhost ip6-loopback\n";
	return generate_accounts(view, etc, &(struct account_file){"passwd", view->uid, user, false})
		       ?: generate_accounts(view, etc, &(struct account_file){"group", view->gid, "", true})
		       ?: generate(etc, "hostname", SANDBOX_HOST_NAME "\n")
		       ?: generate(etc, "hosts", hosts)
		       ?: generate(etc, "resolv.conf", "nameserver " NETWORK_NAME_SERVER "\n");
}

/* An image's own stands. */
static int generate_git_identity(const struct view *view, struct vfs *vfs)
{
	const enum view_origin origin = view_entry_over(view, view->home)->origin;
	struct vfs_node *home, *present;
	if ((origin != FROM_HOME && origin != FROM_IMAGE) || !view->git_identity ||
	    view_find_node(vfs, view->home, &home) || !vfs_is_dir(home) || !home->mount->store ||
	    (origin == FROM_IMAGE && vfs_lookup(home, ".gitconfig", &present) == 0))
		return 0;
	return generate(home, ".gitconfig", view->git_identity);
}

int view_generate_folder(struct vfs *vfs, const char *path, const struct vfs_new *last,
			 struct vfs_node **node)
{
	const struct vfs_new usual = {.mode = S_IFDIR | (streq(path, "/tmp") ? 01777 : 0755)};
	int err = view_find_node(vfs, path, node);
	if (err != -ENOENT)
		return err;
	AUTO_FREE char *parent = path_parent(path);
	err = view_generate_folder(vfs, parent, NULL, node);
	if (err || (*node)->mount != vfs->root->mount || !vfs_is_dir(*node))
		return err ?: -EXDEV;
	return overlay_generate(*node, path_last_name(path), last ?: &usual, NULL, node);
}

/* The host's locks are not public, so empty files take their place. */
static int generate_package_state(const struct view *view, struct vfs *vfs)
{
	static const char *const folders[] = {"/var/lib/apt/lists", "/var/cache/apt/archives",
					      "/var/cache/debconf", "/var/log/apt"};
	const struct view_entry *over = view_entry_over(view, VIEW_PACKAGE_DATABASE);
	if (view->uid || over->origin != FROM_SYSTEM || !streq(over->guest, VIEW_PACKAGE_DATABASE) ||
	    !over->mount)
		return 0;
	struct vfs_node *database = over->mount->root, *node;
	/* Where the user has mounted something else, that stands. */
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		view_generate_folder(vfs, folders[i], NULL, &node);
	int err = generate(database, "lock", "") ?: generate(database, "lock-frontend", "");
	if (!err && vfs_lookup(database, "triggers", &node) == 0 && vfs_is_dir(node))
		err = generate(node, "Lock", "");
	return err;
}

int view_generate_files(const struct view *view, struct vfs *vfs)
{
	view_generate_worktree_locks(view, vfs);
	if (view->policy->image)
		view_generate_image_folders(view, vfs);
	int err = generate_etc(view, vfs) ?: generate_package_state(view, vfs);
	return err ?: generate_git_identity(view, vfs);
}
