#include "vfs/review/git_path.h"

#include <ctype.h>

#include "base/message.h"

#define SHORT_NAME_LENGTH 8

/* What follows `prefix`, in any case, or NULL. */
static const char *after_prefix(const char *name, const char *prefix)
{
	return strncasecmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : NULL;
}

/* The joiners and direction marks that HFS+ leaves out when it compares names. */
static const char *skip_ignorable(const char *text)
{
	for (;;) {
		uint32_t c = 0;
		size_t length = *text ? utf8_decode(text, &c) : 0;
		if (!length || !((c >= 0x200c && c <= 0x200f) || (c >= 0x202a && c <= 0x202e) ||
				 (c >= 0x206a && c <= 0x206f) || c == 0xfeff))
			return text;
		text += length;
	}
}

static bool is_on_hfs(const char *name, const char *wanted)
{
	for (name = skip_ignorable(name); *wanted; name = skip_ignorable(name + 1))
		if (tolower((unsigned char)*name) != *wanted++)
			return false;
	return !*name || *name == '/';
}

/* NTFS drops dots and spaces from the end of a name. */
static bool ends_on_ntfs(const char *rest, const char *separators)
{
	return rest && strchr(separators, rest[strspn(rest, ". ")]);
}

static bool is_git_on_ntfs(const char *name)
{
	return ends_on_ntfs(after_prefix(name, ".git") ?: after_prefix(name, "git~1"), ":/\\");
}

/* Its short name is one of four plain ones, or else the start of a hash, a tilde and a number. */
static const char *after_short_gitmodules(const char *name)
{
	const char *number = after_prefix(name, "gitmod~");
	if (number)
		return *number >= '1' && *number <= '4' ? number + 1 : NULL;
	size_t stem = strcspn(name, "~");
	bool fits = stem <= strlen("gi7eba") && name[stem] && strncasecmp(name, "gi7eba", stem) == 0 &&
		    name[stem + 1] != '0' &&
		    stem + 1 + strspn(name + stem + 1, "0123456789") >= SHORT_NAME_LENGTH;
	return fits ? name + SHORT_NAME_LENGTH : NULL;
}

static bool is_gitmodules_on_ntfs(const char *name)
{
	return ends_on_ntfs(after_prefix(name, ".gitmodules") ?: after_short_gitmodules(name), ":");
}

static bool is_refused_on_ntfs(const char *name, bool is_link)
{
	return is_git_on_ntfs(name) || (is_link && is_gitmodules_on_ntfs(name));
}

bool git_refuses_path(const char *relative_path, bool is_link)
{
	for (const char *name = relative_path;; name++) {
		size_t length = strcspn(name, "/");
		bool is_empty_or_dots = length <= 2 && strspn(name, ".") == length;
		if (is_empty_or_dots || is_on_hfs(name, ".git") ||
		    (is_link && is_on_hfs(name, ".gitmodules")) || is_refused_on_ntfs(name, is_link))
			return true;
		/* To Windows a backslash starts another name. git overlooks one that comes first. */
		for (size_t i = 1; i < length; i++)
			if (name[i] == '\\' && is_refused_on_ntfs(name + i + 1, is_link))
				return true;
		name += length;
		if (!*name)
			return false;
	}
}
