/*
 * The credentials that git's own files can hold: a user and a password in a URL, and the values of settings
 * such as http.extraHeader; and Yarn's tokens. Taking them out leaves every line in its place, so that they
 * can be put back.
 */
#pragma once

#include "base/buffer.h"

/* Each adds the whole text to `out` and returns true, unless there is nothing to take out. */
bool git_strip_urls(const struct buffer *text, struct buffer *out);
/* Leaves in those that `known` has, which is sorted and may be NULL. */
bool git_strip_settings(const struct buffer *text, const struct strings *known, struct buffer *out);

/* Adds to `known` those that the text has. */
void git_list_credentials(const struct buffer *text, struct strings *known);

/*
 * `edited` may have been made from `original` without its credentials. Each goes back to the line or setting
 * that is still as it was left, so never to another server, nor to where it would not be found again.
 */
void git_restore_settings(const struct buffer *edited, const struct buffer *original, struct buffer *out);
