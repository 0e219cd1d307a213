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
		return copy_in(client, source, destination, 0, false);
	AUTO_FREE char *host_path = NULL;
	mode_t host_type, type;
	int err = resolve_host_path(client, source, follows_link, &host_path, &host_type)
			  ?: guest_type(client, destination, &type);
	if (err)
		return err;
	AUTO_FREE char *guest_path = place_of_copy(source, destination, type);
	return copy_in(client, host_path, guest_path, 0, false);
}

static int copy_to_host(struct client *client, const char *source, const char *destination, bool follows_link,
			const struct strings *risks)
{
	struct copy_terms terms = {.allowed_risks = risks};
	if (streq(destination, COPY_STREAM))
		return copy_out(client, source, destination, &terms);
	AUTO_FREE char *resolved = NULL;
	mode_t host_type = 0, type;
	int err = resolve_host_path(client, destination, follows_link, &resolved, &host_type)
			  ?: guest_type(client, source, &type);
	if (err)
		return err;
	if (type && type != S_IFDIR && host_type != S_IFDIR && ends_with_slash(destination))
		return report_errno(ENOTDIR, "%s", destination);
	AUTO_FREE char *host_path = place_of_copy(source, resolved, host_type);
	return copy_out(client, source, host_path, &terms);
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
