/* What the two operands of `trapbox cp` mean. */
#include "base/message.h"
#include "supervisor/client/copy.h"
#include "supervisor/client/verbs.h"
#include "supervisor/policy/command_line.h"

/* As for scp, a host path with a colon in it needs a slash before that. */
static const char *guest_part(const char *operand)
{
	const char *end = operand + strcspn(operand, ":/");
	if (*end != ':' || end == operand)
		return NULL;
	return end[1] ? end + 1 : ".";
}

static bool ends_with_slash(const char *path)
{
	return *path && path[strlen(path) - 1] == '/';
}

/* What the source is called in a folder that it is copied into. NULL for "DIR/.", which means its contents.
 */
static char *name_of_source(const char *path)
{
	size_t end = strlen(path);
	while (end && path[end - 1] == '/')
		end--;
	AUTO_FREE char *trimmed = xstrndup(path, end);
	const char *name = path_last_name(trimmed);
	return *name && !is_dot_or_dot_dot(name) ? xstrdup(name) : NULL;
}

/* An absolute path with no link in it but perhaps its last name, which need not exist. NULL on failure. */
static char *resolve_above(const char *path)
{
	AUTO_FREE char *name = name_of_source(path);
	if (!name || (ends_with_slash(path) && access(path, F_OK) == 0))
		return realpath(path, NULL);
	AUTO_FREE char *above = xstrdup(path);
	while (ends_with_slash(above))
		above[strlen(above) - 1] = '\0';
	above[strlen(above) - strlen(name)] = '\0';
	AUTO_FREE char *real = realpath(*above ? above : ".", NULL);
	return real ? path_join(real, name) : NULL;
}

static int resolve_host_path(const struct client *client, const char *given, bool follows_link, char **path,
			     mode_t *type)
{
	struct stat st;
	int err = host_path_resolve(given, &client->write_through, follows_link, path);
	if (err)
		return err;
	*type = lstat(*path, &st) ? 0 : st.st_mode & S_IFMT;
	if (*type && *type != S_IFREG && *type != S_IFDIR)
		return report_error("%s is neither a file nor a folder; " COPY_STREAM
				    " stands for stdin or stdout",
				    given);
	return 0;
}

static int guest_type(struct client *client, const char *path, mode_t *type)
{
	int err =
		client_try_call(client, REQUEST(STAT, stat, MESSAGE(Path, path, .path = bytes_of_text(path))),
				TRAPBOX__RESPONSE__BODY_FILE, -ENOENT);
	*type = err ? 0 : client->response->file->mode & S_IFMT;
	return err == -ENOENT ? 0 : err;
}

static char *place_of_copy(const char *source, const char *destination, mode_t destination_type)
{
	AUTO_FREE char *name = destination_type == S_IFDIR ? name_of_source(source) : NULL;
	return name ? path_join(destination, name) : xstrdup(destination);
}

static int copy_to_guest(struct client *client, const char *source, const char *destination,
			 bool follows_link)
{
	if (streq(source, COPY_STREAM))
		return copy_in(client, source, destination);
	AUTO_FREE char *host_path = NULL;
	mode_t host_type, type;
	int err = resolve_host_path(client, source, follows_link, &host_path, &host_type)
			  ?: guest_type(client, destination, &type);
	if (err)
		return err;
	AUTO_FREE char *guest_path = place_of_copy(source, destination, type);
	return copy_in(client, host_path, guest_path);
}

/* They may not exist yet, so only the part of each that does is resolved. */
static int resolve_allowed(const struct strings *given, struct strings *allowed)
{
	AUTO_FREE char *cwd = getcwd(NULL, 0);
	for (size_t i = 0; i < given->count; i++) {
		if (!*given->items[i] || !cwd)
			return report_error("--allow-risky needs a path, and a current folder");
		AUTO_FREE char *absolute = path_join(*given->items[i] == '/' ? "" : cwd, given->items[i]);
		strings_add_owned(allowed, resolve_above(absolute) ?: path_normalize(absolute));
	}
	return 0;
}

static int copy_to_host(struct client *client, const char *source, const char *destination, bool follows_link,
			const struct strings *risks)
{
	if (streq(destination, COPY_STREAM))
		return copy_out(client, source, destination, risks);
	AUTO_FREE char *resolved = NULL;
	AUTO_STRINGS struct strings allowed = {0};
	mode_t host_type = 0, type;
	int err = resolve_host_path(client, destination, follows_link, &resolved, &host_type)
	    ?: resolve_allowed(risks, &allowed)
	    ?: guest_type(client, source, &type);
	if (err)
		return err;
	if (type && type != S_IFDIR && host_type != S_IFDIR && ends_with_slash(destination))
		return report_errno(ENOTDIR, "%s", destination);
	AUTO_FREE char *host_path = place_of_copy(source, resolved, host_type);
	return copy_out(client, source, host_path, &allowed);
}

int command_cp(int argc UNUSED, char **argv)
{
	const char *follow = NULL;
	AUTO_STRINGS struct strings risks = {0};
	const struct verb_option options[] = {
		{"follow-link", 'L', .help = "Follow symbolic links in the host's operand", .value = &follow},
		{"allow-risky", .value_name = "PATH",
		 .help = "Accept risky files at or below the host's PATH; may be repeated", .values = &risks},
		{0},
	};
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "cp SRC DST",
		.about = "Copies a file or a folder into a running sandbox, or out of it. One side is "
			 "NAME:PATH, and\n"
			 "the other a host path, or - for stdin or stdout. DIR/. copies what is in DIR. A "
			 "folder\n"
			 "with files that the host would run unasked is refused, as by apply.",
		.own = options,
	};
	int err = command_line_parse_own(&line, argv, 2, 2);
	if (err)
		return verb_exit_status(err);
	const char *source = line.operands[0], *destination = line.operands[1];
	if (!guest_part(source) == !guest_part(destination))
		return verb_exit_status(
			report_error("one side of a copy is NAME:PATH, and the other is not"));
	const char *inside = guest_part(source) ? source : destination;
	AUTO_FREE char *name = xstrndup(inside, strcspn(inside, ":"));
	AUTO_CLIENT struct client client;
	err = client_open(&client, name);
	if (!err && inside == source)
		err = copy_to_host(&client, guest_part(source), destination, follow, &risks);
	else if (!err)
		err = copy_to_guest(&client, source, guest_part(destination), follow);
	return verb_exit_status(err);
}
