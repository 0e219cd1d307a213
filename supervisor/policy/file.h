/* Policy files: YAML or JSON whose keys are the long options. docs/reference/policy.md gives the format. */
#pragma once

#include <jansson.h>

#include "supervisor/policy/policy.h"

#define POLICY_FILE_MAX_BYTES (1 << 20)
/* In one file, with its aliases written out. */
#define POLICY_FILE_MAX_VALUES 8192

/* Adds the file's settings to `policy`. Reports what is wrong, with its line. */
int policy_read_file(Trapbox__Policy *policy, const char *path);
/* The same for the text of one, which errors call `label`. Relative paths start at the current folder. */
int policy_read_text(Trapbox__Policy *policy, const char *label, const char *text);
/* Either; with no `text`, that is in the file. Adds each option that is named, even with an empty list. */
int policy_read_with_keys(Trapbox__Policy *policy, const char *path, const char *text, struct strings *keys);

/* write.c. Neither shows the value of a variable. */
void policy_write_yaml(const Trapbox__Policy *policy, struct buffer *out);
/* NULL if the policy holds text that is not UTF-8. */
json_t *policy_to_json(const Trapbox__Policy *policy);

/* schema.c */
json_t *policy_schema(void);
