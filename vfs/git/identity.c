/* The user's name and email, which is all of their settings that a guest gets. */
#include "vfs/git/repository.h"

struct identity {
	char *name, *email;
};

static void note_identity(const char *key, const char *value, void *context)
{
	struct identity *identity = context;
	if (streq(key, "user.name") || streq(key, "user.email")) {
		char **field = streq(key, "user.name") ? &identity->name : &identity->email;
		free(*field);
		*field = xstrdup(value);
	}
}

static void add_setting(struct buffer *out, const char *name, const char *value)
{
	if (!value)
		return;
	buffer_printf(out, "%s\t%s = \"", out->length ? "" : "[user]\n", name);
	for (; *value; value++) {
		if (strchr("\"\\\n", *value))
			buffer_add_text(out, "\\");
		buffer_add(out, *value == '\n' ? "n" : value, 1);
	}
	buffer_add_text(out, "\"\n");
}

char *git_identity(const char *home, const char *git_folder)
{
	struct identity identity = {0};
	git_user_settings_visit(home, git_folder, note_identity, &identity);
	struct buffer text = {0};
	add_setting(&text, "name", identity.name);
	add_setting(&text, "email", identity.email);
	free(identity.name);
	free(identity.email);
	return text.data;
}
