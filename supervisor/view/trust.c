#include "supervisor/view/trust.h"

#include <fnmatch.h>

#include "base/message.h"
#include "supervisor/view/java_store.h"
#include "vfs/fs/overlay/overlay.h"

#define BUNDLE TRUST_FOLDER "/ca-bundle.pem"
#define AUTHORITIES TRUST_FOLDER "/ca.pem"
#define MAX_BUNDLE_BYTES (4 << 20)
/* A child's view is of a guest's making. */
#define MAX_FILES 64
#define MAX_TOTAL_BYTES (6 << 20)
#define MAX_SEARCH_STEPS 32768

struct trust_file {
	char *path;
	struct buffer roots; /* in PEM, or a Java key store */
	bool is_for_java;
};

/* The first ones take the place of a program's roots, and the others add to them. */
static const struct {
	const char *name, *path;
} variables[] = {
	{"SSL_CERT_FILE", BUNDLE},
	{"CURL_CA_BUNDLE", BUNDLE},
	{"GIT_SSL_CAINFO", BUNDLE},
	{"REQUESTS_CA_BUNDLE", BUNDLE},
	{"PIP_CERT", BUNDLE},
	{"HTTPLIB2_CA_CERTS", BUNDLE},
	{"CARGO_HTTP_CAINFO", BUNDLE},
	{"AWS_CA_BUNDLE", BUNDLE},
	{"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", BUNDLE},
	{"NODE_EXTRA_CA_CERTS", AUTHORITIES},
	{"DENO_CERT", AUTHORITIES},
};

static const char *const system_bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
					     "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
					     "/etc/ssl/cert.pem"};

/* Below each place where a language may be installed. These files are read whatever the variables say. */
static const char *const own_stores[] = {
	"lib/python3*/*-packages/certifi/cacert.pem",
	"versions/*/lib/python3*/site-packages/certifi/cacert.pem",
	"lib/security/cacerts",
	"jre/lib/security/cacerts",
	"lib/jvm/*/lib/security/cacerts",
	"lib/jvm/*/jre/lib/security/cacerts",
	"candidates/java/*/lib/security/cacerts",
};

struct search {
	struct trust *trust;
	const struct view *view;
	struct vfs *vfs;
	const char *roots;
	unsigned steps;
};

static const char *value_in(const struct strings *environment, const char *name)
{
	for (size_t i = 0; i < environment->count; i++)
		if (starts_with(environment->items[i], name) && environment->items[i][strlen(name)] == '=')
			return environment->items[i] + strlen(name) + 1;
	return NULL;
}

void trust_point_variables(struct strings *environment)
{
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
		if (!value_in(environment, variables[i].name))
			strings_add_owned(environment,
					  xprintf("%s=%s", variables[i].name, variables[i].path));
}

void trust_read_host_roots(struct buffer *roots)
{
	for (size_t i = 0; !roots->length && i < ARRAY_SIZE(system_bundles); i++)
		if (read_file_at(AT_FDCWD, system_bundles[i], roots, MAX_BUNDLE_BYTES))
			buffer_free(roots);
}

static struct trust_file *add_file(struct trust *trust, const char *path)
{
	APPEND(trust->files, trust->count) = (struct trust_file){.path = xstrdup(path)};
	return &trust->files[trust->count - 1];
}

static void read_roots(const struct trust *trust, struct vfs *vfs, const char *path, struct buffer *roots)
{
	size_t total = 0;
	for (size_t i = 0; i < trust->count; i++)
		total += trust->files[i].roots.length;
	if (total < MAX_TOTAL_BYTES)
		view_read_file(vfs, path, roots);
}

/* The user's own folders are left alone: what is there may go back to the host. */
static void add_present_file(struct search *search, const char *spelled)
{
	struct trust *trust = search->trust;
	struct vfs_node *node;
	AUTO_BUFFER struct buffer path = {0}, roots = {0};
	if (trust->count >= MAX_FILES || view_find_node(search->vfs, spelled, &node) || !node->mount->store ||
	    vfs_is_mount_root(node))
		return;
	vfs_path(node, &path);
	const struct view_entry *over = view_entry_over(search->view, path.data);
	for (size_t i = 0; i < trust->count; i++)
		if (streq(trust->files[i].path, path.data))
			return;
	if (over->origin >= FROM_WORKSPACE)
		return;
	read_roots(trust, search->vfs, path.data, &roots);
	if (!roots.length)
		return;
	struct trust_file *file = add_file(trust, path.data);
	file->is_for_java = streq(path_last_name(spelled), "cacerts");
	if (file->is_for_java && !java_store_is_known(&roots))
		java_store_write(&file->roots, NULL, search->roots);
	else
		buffer_add(&file->roots, roots.data, roots.length);
}

/* Each name of `pattern` may have wildcards. */
static void add_matches(struct search *search, const char *folder, const char *pattern)
{
	struct vfs_node *node;
	if (++search->steps > MAX_SEARCH_STEPS || view_find_node(search->vfs, folder, &node))
		return;
	if (!*pattern)
		add_present_file(search, folder);
	if (!*pattern || !vfs_is_dir(node))
		return;
	const char *end = strchrnul(pattern, '/');
	AUTO_FREE char *wanted = xstrndup(pattern, end - pattern);
	AUTO_STRINGS struct strings names = {0};
	if (strchr(wanted, '*'))
		vfs_list_names(node, &names);
	else
		strings_add(&names, wanted);
	search->steps += names.count;
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *path = path_join(folder, names.items[i]);
		if (fnmatch(wanted, names.items[i], 0) == 0)
			add_matches(search, path, end + !!*end);
	}
}

static void add_own_stores(struct search *search)
{
	AUTO_STRINGS struct strings places = {0};
	strings_add(&places, "/usr");
	strings_add(&places, "/usr/local");
	strings_add(&places, value_in(&search->view->environment, "JAVA_HOME") ?: "/usr");
	AUTO_FREE char *list = xstrdup(view_search_path(search->view));
	for (char *rest, *folder = strtok_r(list, ":", &rest); folder; folder = strtok_r(NULL, ":", &rest))
		if (*folder == '/')
			strings_add_owned(&places, path_parent(folder));
	FOR_EACH_ENTRY(entry, search->view)
		if (entry->origin == FROM_TOOLCHAIN)
			strings_add(&places, entry->guest);
	strings_sort(&places);
	for (size_t i = 0; i < places.count; i++)
		for (size_t j = 0;
		     j < ARRAY_SIZE(own_stores) && !(i && streq(places.items[i], places.items[i - 1])); j++)
			add_matches(search, places.items[i], own_stores[j]);
}

/* A variable that the user or the image has set leads to a copy of its file instead. */
static void redirect_variables(struct trust *trust, struct view *view, struct vfs *vfs)
{
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		const char *name = variables[i].name, *value = value_in(&view->environment, name);
		if (!value || path_below(value, TRUST_FOLDER))
			continue;
		AUTO_FREE char *path = xprintf(TRUST_FOLDER "/%s.pem", name);
		AUTO_FREE char *source = *value == '/' ? xstrdup(value) : path_join(view->start, value);
		read_roots(trust, vfs, source, &add_file(trust, path)->roots);
		environment_assign(&view->environment, xprintf("%s=%s", name, path));
	}
}

static int mount_folder(const struct view *view, struct vfs *vfs, struct store *scratch)
{
	struct vfs_mount *mount;
	view_generate_folder(vfs, "/run", NULL, &(struct vfs_node *){NULL});
	const int err = private_mount(vfs, scratch, TRUST_FOLDER, &(struct vfs_new){.mode = 0755}, &mount)
				?: mount_attach(mount, TRUST_FOLDER, scratch, view->uid, view->gid);
	if (err)
		return report_errno(err, "mounting " TRUST_FOLDER);
	mount->read_only = true;
	return 0;
}

int trust_prepare(struct trust *trust, struct view *view, struct vfs *vfs, struct store *scratch,
		  const char *fallback)
{
	AUTO_BUFFER struct buffer roots = {0};
	for (size_t i = 0; !roots.length && i < ARRAY_SIZE(system_bundles); i++)
		view_read_file(vfs, system_bundles[i], &roots);
	buffer_add_text(&roots, roots.length ? "\n" : fallback);
	/* Most programs would have gone by that, had the other variables been left unset. */
	const char *chosen = value_in(&view->environment, "SSL_CERT_FILE");
	AUTO_BUFFER struct buffer chosen_roots = {0};
	if (chosen && !path_below(chosen, TRUST_FOLDER))
		view_read_file(vfs, chosen, &chosen_roots);
	buffer_printf(&add_file(trust, BUNDLE)->roots, "%s%s", buffer_text(&roots),
		      buffer_text(&chosen_roots));
	add_file(trust, AUTHORITIES);
	redirect_variables(trust, view, vfs);
	trust_point_variables(&view->environment);

	struct search search = {trust, view, vfs, .roots = buffer_text(&roots)};
	for (size_t i = 0; i < ARRAY_SIZE(system_bundles); i++)
		add_present_file(&search, system_bundles[i]);
	add_present_file(&search, "/etc/ssl/certs/java/cacerts");
	add_present_file(&search, "/etc/pki/java/cacerts");
	add_own_stores(&search);
	return mount_folder(view, vfs, scratch);
}

static int supply(struct vfs *vfs, const char *path, const struct buffer *contents)
{
	AUTO_FREE char *folder = path_parent(path);
	struct vfs_node *dir;
	/* The guest may have moved it since, or put a link to another mount in its place. */
	if (view_find_node(vfs, folder, &dir) || !vfs_is_dir(dir) || !dir->mount->store)
		return 0;
	AUTO_BUFFER struct buffer real = {0};
	vfs_path(dir, &real);
	const bool is_in_place = streq(real.data, folder) || streq(folder, TRUST_FOLDER);
	const int err = is_in_place ? overlay_supply(dir, path_last_name(path), contents) : 0;
	return err ? report_errno(err, "writing the guest's %s", path) : 0;
}

int trust_supply(const struct trust *trust, struct vfs *vfs, const char *authorities,
		 const struct strings *stand_ins)
{
	AUTO_BUFFER struct buffer lines = {0};
	for (size_t i = 0; i < stand_ins->count; i++)
		buffer_printf(&lines, "%s\n", stand_ins->items[i]);
	int err = supply(vfs, TRUST_FOLDER "/" STAND_INS_NAME, &lines);
	for (const struct trust_file *file = trust->files; !err && file < trust->files + trust->count;
	     file++) {
		AUTO_BUFFER struct buffer contents = {0};
		if (file->is_for_java)
			java_store_write(&contents, &file->roots, authorities);
		else
			buffer_printf(&contents, "%s%s%s", buffer_text(&file->roots),
				      file->roots.length ? "\n" : "", authorities);
		err = supply(vfs, file->path, &contents);
	}
	vfs_catch_up(vfs);
	return err;
}

void trust_free(struct trust *trust)
{
	for (size_t i = 0; i < trust->count; i++) {
		free(trust->files[i].path);
		buffer_free(&trust->files[i].roots);
	}
	free(trust->files);
	*trust = (struct trust){0};
}
