/*
 * The user's toolchains, found from PATH. A folder is mounted only if it is known for one, by its name or by
 * what is in it: PATH alone is no reason to show ~/bin, or the project around a node_modules/.bin.
 */
#include "supervisor/view/view.h"

#define MAX_PATH_ENTRIES 128
#define MAX_LINK_HOPS 8
#define LOCAL_PROGRAMS "/usr/local/bin"

/* Version managers, which have to come whole because their shims choose a version at each call. */
static const struct manager {
	const char *variable; /* moves it */
	const char *in_home;
	const char *companion; /* the `in_home` of another, which it cannot work without */
} managers[] = {
	{"PYENV_ROOT", ".pyenv", NULL},
	{"NVM_DIR", ".nvm", NULL},
	{"CARGO_HOME", ".cargo", ".rustup"},
	{"RUSTUP_HOME", ".rustup", NULL},
	{"UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", NULL},
	{"RBENV_ROOT", ".rbenv", NULL},
	{"ASDF_DATA_DIR", ".asdf", NULL},
	{"VOLTA_HOME", ".volta", NULL},
	{"BUN_INSTALL", ".bun", NULL},
	{"DENO_INSTALL", ".deno", NULL},
	{"SDKMAN_DIR", ".sdkman", NULL},
};

/* What shows that the folder above a "bin" is an installation. */
static const char *const markers[] = {"conda-meta", "include/node", "pkg/tool", "lib/jvm.cfg",
				      "lib/pkgconfig/python3.pc"};

/* Followed from a folder on PATH that is not itself mounted, or through the links of a venv. */
static const char *const programs[] = {"python3", "python", "node", "npm", "npx", "uv", "uvx"};

/*
 * Whether something else already decides what is there. A toolchain may cover only what is there by default.
 */
static bool is_spoken_for(const struct view *view, const char *path)
{
	const struct view_entry *over = view_entry_over(view, path);
	return over->origin >= FROM_TOOLCHAIN;
}

static bool is_shared_prefix(const struct view *view, const char *real)
{
	const char *in_home = view->caller_home ? path_below(real, view->caller_home) : NULL;
	return view_would_expose_home(view, real) || is_system_folder(real) || streq(real, "/usr/local") ||
	       streq(real, "/tmp") || (in_home && streq(in_home, ".local"));
}

/* Whether the guest sees it among the host's programs and libraries. */
static bool is_with_system(const struct view *view, const char *path)
{
	return is_in_system_folder(path) && !(view->policy->no_workspace && path_below(path, "/opt"));
}

static void add_part(struct view *view, const char *path, enum view_part part)
{
	if (is_spoken_for(view, path))
		return;
	AUTO_FREE char *real = realpath(path, NULL);
	if (!real || is_shared_prefix(view, real) || view_hides(view, "/", real, true))
		return;
	/* In a system folder the guest sees the links on the way too, so the mount goes where they lead. */
	const char *guest = is_with_system(view, path) ? real : path;
	if (!is_spoken_for(view, guest))
		view_add(view, VIEW_COPY_ON_WRITE, FROM_TOOLCHAIN, guest, real)->part = part;
	if (!is_spoken_for(view, real))
		view_add(view, VIEW_COPY_ON_WRITE, FROM_TOOLCHAIN, real, real)->part = part;
}

static void add_toolchain(struct view *view, const char *path)
{
	add_part(view, path, PART_ALL);
}

static char *folder_of_manager(const struct view *view, const struct manager *manager)
{
	const char *moved = getenv(manager->variable);
	return moved && *moved == '/' ? path_normalize(moved) : path_join(view->home, manager->in_home);
}

static void add_manager_named(struct view *view, const char *in_home)
{
	for (const struct manager *manager = managers; manager < managers + ARRAY_SIZE(managers); manager++) {
		AUTO_FREE char *folder =
			streq(manager->in_home, in_home) ? folder_of_manager(view, manager) : NULL;
		if (folder)
			add_toolchain(view, folder);
	}
}

static bool add_manager_over(struct view *view, const char *path)
{
	for (const struct manager *manager = managers; manager < managers + ARRAY_SIZE(managers); manager++) {
		AUTO_FREE char *folder = folder_of_manager(view, manager);
		if (!path_below(path, folder))
			continue;
		add_toolchain(view, folder);
		if (manager->companion)
			add_manager_named(view, manager->companion);
		return true;
	}
	return false;
}

/* A Python that was only unpacked has no marker but its library: lib/python3.N/os.py. */
static int is_python_library(const struct dirent64 *entry, void *lib)
{
	AUTO_FREE char *landmark = path_join(entry->d_name, "os.py");
	return starts_with(entry->d_name, "python3") && exists_in(lib, landmark);
}

static bool is_installation(const char *prefix)
{
	for (size_t i = 0; i < ARRAY_SIZE(markers); i++)
		if (exists_in(prefix, markers[i]))
			return true;
	AUTO_FREE char *lib = path_join(prefix, "lib");
	AUTO_CLOSE int fd = open(lib, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return fd >= 0 && visit_folder(fd, is_python_library, lib) == 1;
}

static void add_installation_over(struct view *view, const char *bin)
{
	const char *name = path_last_name(bin);
	if (is_spoken_for(view, bin) || add_manager_over(view, bin) ||
	    (!streq(name, "bin") && !streq(name, "condabin")))
		return;
	AUTO_FREE char *prefix = path_parent(bin);
	/* A venv can be made in a folder that holds anything. */
	if (exists_in(prefix, "pyvenv.cfg"))
		add_part(view, prefix, PART_OF_VENV);
	else if (is_installation(prefix))
		add_toolchain(view, prefix);
	else if (is_in_system_folder(bin) && !is_with_system(view, bin))
		add_part(view, is_system_folder(prefix) ? bin : prefix,
			 is_system_folder(prefix) ? PART_ALL : PART_OF_PACKAGE);
}

static bool is_visible(const struct view *view, const char *path)
{
	return is_spoken_for(view, path) || is_with_system(view, path);
}

/* `is_trusted` ends where the chain enters a folder that a guest may have written. */
static void follow_program(struct view *view, const char *path, bool is_trusted, int hops)
{
	char target[PATH_MAX];
	int err = read_link_at(AT_FDCWD, path, target);
	if ((err && err != -EINVAL) || hops == MAX_LINK_HOPS)
		return;
	AUTO_FREE char *folder = path_parent(path);
	if (hops && !is_with_system(view, folder))
		add_installation_over(view, folder);
	is_trusted = is_trusted && view_entry_over(view, path)->origin < FROM_WORKSPACE;
	const char *name = path_last_name(path);
	if (err) {
		/* uv is one file. A script or an interpreter without its installation would be of no use. */
		if (is_trusted && (streq(name, "uv") || streq(name, "uvx"))) {
			if (!is_visible(view, path))
				add_toolchain(view, path);
			add_manager_named(view, ".local/share/uv/python");
		}
		return;
	}
	AUTO_FREE char *joined = *target == '/' ? xstrdup(target) : path_join(folder, target);
	AUTO_FREE char *next = path_normalize(joined);
	follow_program(view, next, is_trusted, hops + 1);
	if (!is_visible(view, path) && is_visible(view, next))
		view_add(view, VIEW_LINK, FROM_TOOLCHAIN, path, next);
}

/* A venv made with --copies has no link to its Python, only this line. */
static void follow_venv_home(struct view *view, const char *bin)
{
	AUTO_FREE char *path = path_join(bin, "../pyvenv.cfg");
	AUTO_BUFFER struct buffer settings = {0};
	if (read_file_at(AT_FDCWD, path, &settings, 64 << 10))
		return;
	FOR_EACH_LINE(line, &settings) {
		AUTO_FREE char *home =
			starts_with(line, "home = /") ? path_normalize(strchr(line, '/')) : NULL;
		if (home && !is_with_system(view, home))
			add_installation_over(view, home);
	}
}

static bool is_standard_folder(const char *folder)
{
	const char *rest = path_below(folder, "/usr/local") ?: path_below(folder, "/usr") ?: folder + 1;
	return streq(rest, "bin") || streq(rest, "sbin") || streq(rest, "games");
}

static void add_from_path_entry(struct view *view, const char *entry)
{
	AUTO_FREE char *folder = path_normalize(entry);
	if (is_standard_folder(folder) || access(folder, F_OK))
		return;
	if (add_manager_over(view, folder))
		return;
	add_installation_over(view, folder);
	follow_venv_home(view, folder);
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
		AUTO_FREE char *program = path_join(folder, programs[i]);
		follow_program(view, program, true, 0);
	}
}

/* That is where a program in /opt is usually linked to. */
static int follow_local_link(const struct dirent64 *entry, void *view)
{
	AUTO_FREE char *path = path_join(LOCAL_PROGRAMS, entry->d_name);
	AUTO_FREE char *real = entry->d_type == DT_LNK ? realpath(path, NULL) : NULL;
	if (real && path_below(real, "/opt"))
		follow_program(view, path, false, 0);
	return 0;
}

static void add_linked_from_system(struct view *view)
{
	AUTO_CLOSE int fd = open(LOCAL_PROGRAMS, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (fd >= 0)
		visit_folder(fd, follow_local_link, view);
	for (size_t i = 0; i <= ARRAY_SIZE(programs); i++) {
		AUTO_FREE char *path = path_join("/usr/bin", i < ARRAY_SIZE(programs) ? programs[i] : "java");
		follow_program(view, path, false, 0);
	}
}

void view_plan_toolchains(struct view *view)
{
	AUTO_FREE char *entries = xstrdup(getenv("PATH") ?: "");
	char *rest = entries;
	for (size_t count = 0; rest && count < MAX_PATH_ENTRIES; count++) {
		const char *entry = strsep(&rest, ":");
		if (*entry == '/')
			add_from_path_entry(view, entry);
	}
	if (view->policy->no_workspace)
		add_linked_from_system(view);
}
