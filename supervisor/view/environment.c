/* The guest's environment: a short list of the caller's variables, and what -e adds. */
#include "helpers/image/cache.h"
#include "supervisor/view/view.h"

#define STANDARD_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static const char *const passed[] = {"TERM", "COLORTERM", "NO_COLOR"};
/* An image seldom has the caller's locale or zone. */
static const char *const local[] = {"LANG", "LC_ALL", "LC_CTYPE", "TZ"};

/* Each chooses among the versions of a toolchain. */
static const char *const versions[] = {"PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN",
				       "CONDA_DEFAULT_ENV"};

/* Each names a folder, and passes only if the guest can see it. */
static const char *const folders[] = {
	"VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "UV_PYTHON_INSTALL_DIR", "NVM_DIR", "NVM_BIN",
	"VOLTA_HOME",  "BUN_INSTALL",  "CARGO_HOME", "RUSTUP_HOME",           "GOROOT",  "DENO_INSTALL",
	"JAVA_HOME",   "SDKMAN_DIR",   "RBENV_ROOT", "ASDF_DATA_DIR",
};

/* Takes over `assignment`, which is NAME=VALUE. */
void environment_assign(struct strings *environment, char *assignment)
{
	size_t length = strcspn(assignment, "=") + 1;
	for (size_t i = 0; i < environment->count; i++) {
		if (strncmp(environment->items[i], assignment, length) == 0) {
			free(environment->items[i]);
			environment->items[i] = assignment;
			return;
		}
	}
	strings_add_owned(environment, assignment);
}

static void pass(struct strings *environment, const char *name)
{
	const char *value = getenv(name);
	if (value)
		environment_assign(environment, xprintf("%s=%s", name, value));
}

/* Whether the guest has anything of the host's at a path, or below it. */
static bool leads_to_host(const struct view *view, const char *spelled)
{
	if (*spelled != '/')
		return false;
	AUTO_FREE char *path = path_normalize(spelled);
	FOR_EACH_ENTRY(entry, view)
		if (entry->host && path_below(entry->guest, path))
			return true;
	return view_entry_over(view, path)->host;
}

static void add_search_folders(const struct view *view, const char *list, struct strings *kept)
{
	AUTO_FREE char *copy = xstrdup(list);
	for (char *rest = copy; rest;) {
		const char *folder = strsep(&rest, ":");
		/* The empty $HOME counts too: that is where `pip install --user` puts programs. */
		bool is_useful = leads_to_host(view, folder) || path_below(folder, view->home);
		if (is_useful && !strings_contain(kept, folder))
			strings_add(kept, folder);
	}
}

static char *path_assignment(const struct view *view)
{
	if (view_has_own_root(view))
		return xstrdup("PATH=" STANDARD_PATH);
	AUTO_STRINGS struct strings kept = {0};
	add_search_folders(view, getenv("PATH") ?: "", &kept);
	if (!kept.count || view->uid == 0)
		add_search_folders(view, STANDARD_PATH, &kept);
	struct buffer text = {0};
	buffer_add_text(&text, "PATH=");
	for (size_t i = 0; i < kept.count; i++)
		buffer_printf(&text, "%s%s", i ? ":" : "", kept.items[i]);
	return buffer_take(&text);
}

static void pass_toolchain_variables(struct view *view)
{
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
		pass(&view->environment, versions[i]);
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		if (leads_to_host(view, getenv(folders[i]) ?: ""))
			pass(&view->environment, folders[i]);
}

const char *view_search_path(const struct view *view)
{
	for (size_t i = 0; i < view->environment.count; i++)
		if (starts_with(view->environment.items[i], "PATH="))
			return view->environment.items[i] + strlen("PATH=");
	return "";
}

void view_plan_environment(struct view *view)
{
	struct strings *environment = &view->environment;
	environment_assign(environment, path_assignment(view));
	environment_assign(environment, xprintf("HOME=%s", view->home));
	environment_assign(environment, xprintf("USER=%s", view->account.name
								   ?: view->uid ? VIEW_USER_NAME
										: "root"));
	for (size_t i = 0; i < ARRAY_SIZE(passed); i++)
		pass(environment, passed[i]);
	for (size_t i = 0; !view->policy->image && i < ARRAY_SIZE(local); i++)
		pass(environment, local[i]);
	for (size_t i = 0; view->image && i < view->image->config.environment.count; i++) {
		const char *variable = view->image->config.environment.items[i];
		if (*variable != '=' && strchr(variable, '='))
			environment_assign(environment, xstrdup(variable));
	}
	if (!view_has_own_root(view))
		pass_toolchain_variables(view);
	for (size_t i = 0; i < view->policy->n_env; i++) {
		const char *given = view->policy->env[i];
		if (strchr(given, '='))
			environment_assign(environment, xstrdup(given));
		else
			pass(environment, given);
	}
}
