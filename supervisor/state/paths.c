/* The paths that a user names to diff, apply and revert. */
#include "base/message.h"
#include "supervisor/control/frames.h"
#include "supervisor/state/review.h"

bool path_is_in_a_mount(const struct hide_rules *hidden, const char *path)
{
	for (size_t i = 0; i < hidden->anchor_count; i++)
		if (path_below(path, hidden->anchors[i].host_path))
			return true;
	return false;
}

/* Links above the mount are the user's own, and diff prints paths without them. Those in it are not followed.
 */
static char *spell_as_diff_does(const struct hide_rules *hidden, const char *absolute)
{
	AUTO_FREE char *path = path_normalize(absolute);
	if (!hidden || path_is_in_a_mount(hidden, path))
		return TAKE(path);
	for (char *end = path; *end;) {
		end = strchrnul(end + 1, '/');
		AUTO_FREE char *start = xstrndup(path, end - path), *real = realpath(start, NULL);
		if (real && path_is_in_a_mount(hidden, real))
			return xprintf("%s%s", streq(real, "/") ? "" : real, end);
	}
	return TAKE(path);
}

int review_add_paths(struct strings *paths, const struct hide_rules *hidden, char *const *given,
		     const char *folder)
{
	for (; given && *given; given++) {
		if (!**given)
			return report_error("an empty path names nothing");
		if (**given != '/' && !folder)
			return report_error(
				"%s: there is no folder for it to start from; give the whole path", *given);
		AUTO_FREE char *absolute = path_join(**given == '/' ? "" : folder, *given);
		strings_add_owned(paths, spell_as_diff_does(hidden, absolute));
	}
	return 0;
}

int review_add_sent_paths(struct strings *paths, const struct hide_rules *hidden,
			  const ProtobufCBinaryData *given, size_t count, const char *folder)
{
	AUTO_STRINGS struct strings texts = {0};
	if (strings_of_bytes(&texts, given, count))
		return report_error("a path has a NUL in it");
	return review_add_paths(paths, hidden, texts.items, folder);
}
