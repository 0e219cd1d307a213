#include "vfs/git/rules.h"

#include "base/files.h"
#include "vfs/git/repository.h"
#include "vfs/git/wildmatch.h"

struct git_rule {
	char *pattern;
	size_t folder_length;
	bool negated, folders_only;
	bool anchored;    /* has a slash, so it is matched with the path and not the last name */
	char first, last; /* of whatever matches, roughly; 0 if it may be anything */
};

/* The same for both cases of a letter. */
static char roughly(char letter)
{
	return (char)(letter | 0x20);
}

static char literal(char letter)
{
	return strchr("*?[]\\/", letter) ? 0 : roughly(letter);
}

static size_t length_without_last_spaces(const char *line)
{
	size_t length = 0;
	for (size_t i = 0; line[i]; i++) {
		if (line[i] == ' ')
			continue;
		i += line[i] == '\\' && line[i + 1];
		length = i + 1;
	}
	return length;
}

static void push_line(struct git_rules *rules, const char *line, size_t folder_length)
{
	struct git_rule rule = {.folder_length = folder_length, .negated = *line == '!'};
	line += rule.negated;
	size_t length = length_without_last_spaces(line);
	rule.folders_only = length && line[length - 1] == '/';
	length -= rule.folders_only;
	if (!length || length >= PATH_MAX)
		return;
	rule.anchored = memchr(line, '/', length);
	size_t skipped = *line == '/';
	rule.pattern = xstrndup(line + skipped, length - skipped);
	rule.first = literal(*rule.pattern);
	rule.last = literal(line[length - 1]);
	APPEND(rules->items, rules->count) = rule;
}

void git_rules_push(struct git_rules *rules, struct buffer *text, size_t folder_length)
{
	size_t start = starts_with(buffer_text(text), BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
	while (start < text->length && rules->count < GIT_MAX_RULES) {
		char *line = text->data + start;
		char *end = memchr(line, '\n', text->length - start) ?: text->data + text->length;
		start += end - line + 1;
		end -= end > line && end[-1] == '\r';
		*end = '\0';
		if (*line != '#')
			push_line(rules, line, folder_length);
	}
}

void git_rules_pop_to(struct git_rules *rules, size_t count)
{
	while (rules->count > count)
		free(rules->items[--rules->count].pattern);
	if (!count)
		free(TAKE(rules->items));
}

bool git_rules_exclude(const struct git_rules *rules, size_t first, const char *path, bool is_folder,
		       bool ignores_case)
{
	const char *name = path_last_name(path);
	if (!*name)
		return false;
	char last = roughly(name[strlen(name) - 1]);
	for (size_t i = rules->count; i-- > first;) {
		const struct git_rule *rule = &rules->items[i];
		const char *judged = rule->anchored ? path + rule->folder_length + 1 : name;
		if ((rule->last && rule->last != last) || (rule->first && rule->first != roughly(*judged)) ||
		    (rule->folders_only && !is_folder))
			continue;
		if (git_wildmatch(rule->pattern, judged, ignores_case))
			return !rule->negated;
	}
	return false;
}
