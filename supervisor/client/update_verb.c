#include "base/message.h"
#include "supervisor/client/client.h"
#include "supervisor/client/verbs.h"
#include "supervisor/policy/change.h"
#include "supervisor/policy/command_line.h"
#include "supervisor/policy/file.h"
#include "supervisor/policy/http_options.h"
#include "supervisor/update/ports.h"

static int add_cleared(struct strings *named, const char *name)
{
	const struct policy_option *option = option_named(name + strspn(name, "-"));
	if (!option)
		return report_error("--clear %s: expected the name of an option, such as allow-net", name);
	if (option_can_change(option) && !option_is_list(option))
		return report_error("--clear %s: that is no list; to lift it, give --%s unlimited", name,
				    option->name);
	strings_add(named, option->name);
	return 0;
}

static int list_named(const struct command_line *line, const struct strings *cleared, struct strings *named)
{
	int err = 0;
	for (size_t i = 0; !err && i < cleared->count; i++)
		err = add_cleared(named, cleared->items[i]);
	FOR_EACH_OPTION(option)
		if (policy_count(line->policy, option_field(option)) ||
		    strings_contain(&line->file_keys, option->name))
			strings_add(named, option->name);
	return err ?: change_check_options(named);
}

/* NULL if it is not UTF-8. */
static char *policy_text(const Trapbox__Policy *policy, const struct strings *named)
{
	json_auto_t *object = policy_to_json(policy);
	for (size_t i = 0; object && i < named->count; i++)
		if (!json_object_get(object, named->items[i]))
			json_object_set_new(object, named->items[i], json_array());
	return json_dumps(object, JSON_COMPACT);
}

static bool has_value(const Trapbox__Update *request, const char *name)
{
	for (size_t i = 0; i < request->n_secret_values; i++)
		if (streq(request->secret_values[i]->name, name))
			return true;
	return false;
}

/* The values are the environment's own bytes. One that is not set stays as the sandbox has it. */
static void add_values(Trapbox__Update *request, const Trapbox__Policy *policy)
{
	for (size_t i = 0; i < policy->n_secret; i++) {
		const struct secret_rule secret = secret_rule_of(policy->secret[i]);
		const char *value = getenv(secret.name);
		if (!value || has_value(request, secret.name))
			continue;
		Trapbox__SecretValue *item = NEW(Trapbox__SecretValue);
		*item = *MESSAGE(SecretValue, secret_value, .name = xstrdup(secret.name),
				 .value = bytes_of_text(value));
		APPEND(request->secret_values, request->n_secret_values) = item;
	}
}

static void free_values(Trapbox__Update *request)
{
	for (size_t i = 0; i < request->n_secret_values; i++) {
		free(request->secret_values[i]->name);
		free(request->secret_values[i]);
	}
	free(request->secret_values);
}

static int update(const struct command_line *line, const struct strings *cleared)
{
	AUTO_STRINGS struct strings named = {0};
	int err = list_named(line, cleared, &named);
	AUTO_FREE char *text = err ? NULL : policy_text(line->policy, &named);
	if (!text)
		return err ?: report_error("the options are not UTF-8");
	CLEANUP(free_values) Trapbox__Update request = *MESSAGE(Update, update, .policy = text);
	add_values(&request, line->policy);
	AUTO_CLIENT struct client client;
	err = client_open(&client, line->subject)
		      ?: client_call(&client, REQUEST(UPDATE, update, &request),
				     TRAPBOX__RESPONSE__BODY_UPDATED);
	if (!err && (!named.count || strings_contain(&named, "publish")))
		port_list_announce((struct port_list){client.response->updated->published,
						      client.response->updated->n_published});
	return err;
}

int command_update(int argc UNUSED, char **argv)
{
	AUTO_STRINGS struct strings cleared = {0};
	const struct verb_option options[] = {
		{"clear", .value_name = "OPTION", .help = "Empty that list, as in --clear allow-net",
		 .values = &cleared},
		{0},
	};
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "update NAME [OPTION...]",
		.about = "Changes a running sandbox, and stores the result. A list that is given replaces "
			 "that list,\n"
			 "and what is not named stays. Connections that are no longer allowed are cut.",
		.own = options,
		.has_subject = true,
		.lists = option_can_change,
	};
	int err = command_line_parse(&line, argv);
	if (err || line.printed_help)
		return verb_exit_status(err);
	if (!line.subject || *line.operands)
		return verb_exit_status(report_error("usage: trapbox %s", line.usage));
	return verb_exit_status(update(&line, &cleared));
}
