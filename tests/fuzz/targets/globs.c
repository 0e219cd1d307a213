/* The first line of the input is a path. The others are patterns, as in a .gitignore and for --hide. */
#include "tests/fuzz/fuzz.h"
#include "vfs/git/rules.h"
#include "vfs/hiding/hide.h"

static void match(const char *pattern, const char *path)
{
	struct glob glob;
	if (glob_parse(pattern, &glob))
		return;
	if (glob_matches(&glob, path, false))
		REQUIRE(glob_matches(&glob, path, true) && glob_may_match(&glob, path_last_name(path)));
	glob_progress(&glob, path);
	glob_free(&glob);
}

static void match_quoted(const char *absolute)
{
	AUTO_FREE char *pattern = glob_quote(absolute);
	struct glob glob;
	if (glob_parse(pattern, &glob))
		return;
	REQUIRE(glob_matches(&glob, absolute + 1, false));
	glob_free(&glob);
}

static void hide(const struct strings *lines, const char *absolute)
{
	struct hide_rules rules = {0};
	for (size_t i = 1; i < lines->count; i++)
		hide_add(&rules, lines->items[i], i % 3 == 0);
	hide_add_anchor(&rules, "/a", "/guest");
	if (hide_matches(&rules, absolute, false, true))
		REQUIRE(hide_matches_below(&rules, "/", absolute, false, true));
	/* Else moving a folder could bring a hidden file to light. */
	AUTO_FREE char *below = xprintf("%s%s", absolute, absolute), *moved = xprintf("/a/b%s", absolute);
	if (hide_is_same_below(&rules, absolute, "/a/b"))
		REQUIRE(hide_matches(&rules, below, false, true) == hide_matches(&rules, moved, false, true));
	hide_rules_free(&rules);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_STRINGS struct strings lines = input_as_lines(data, size);
	/* The walk gives no longer name. */
	if (!lines.count || strlen(lines.items[0]) > NAME_MAX)
		return 0;
	AUTO_FREE char *spelled = xprintf("/%s", lines.items[0]), *absolute = path_normalize(spelled);
	if (streq(absolute, "/"))
		return 0;
	for (size_t i = 1; i < lines.count; i++)
		match(lines.items[i], absolute + 1);
	match_quoted(absolute);
	hide(&lines, absolute);

	AUTO_BUFFER struct buffer text = input_as_buffer(data, size);
	struct git_rules rules = {0};
	git_rules_push(&rules, &text, 0);
	git_rules_exclude(&rules, 0, absolute, size % 2, size % 3 == 0);
	git_rules_pop_to(&rules, 0);
	return 0;
}
