/* The JSON Schema of a policy file, for editors. It describes the tidy spelling; the reader takes more. */
#include "supervisor/policy/file.h"
#include "supervisor/policy/options.h"

#define NUMBER "[0-9]*\\.?[0-9]+ ?"
#define SIZE_PATTERN "^(unlimited|" NUMBER "([KkMmGgTt]i?)?[Bb]?)$"
#define TIME_PATTERN "^(unlimited|(" NUMBER "(ms|s|m|h|d) ?)+|" NUMBER ")$"

static json_t *choices_of(const struct policy_option *option)
{
	const ProtobufCEnumDescriptor *choices = option_field(option)->descriptor;
	json_t *names = json_array();
	for (size_t i = 0; i < choices->n_values; i++) {
		AUTO_FREE char *name =
			option_format(option, (struct policy_value){.number = choices->values[i].value});
		json_array_append_new(names, json_string(name));
	}
	return json_pack("{so}", "enum", names);
}

static json_t *number_or_text(const char *number_type, const char *pattern)
{
	return json_pack("{s[ss]sssi}", "type", number_type, "string", "pattern", pattern, "minimum", 0);
}

static json_t *schema_of_value(const struct policy_option *option)
{
	switch (option->kind) {
	case OPTION_SWITCH:
		return json_pack("{ss}", "type", "boolean");
	case OPTION_CHOICE:
		return choices_of(option);
	case OPTION_SIZE:
		return number_or_text("integer", SIZE_PATTERN);
	case OPTION_TIME:
		return number_or_text("number", TIME_PATTERN);
	case OPTION_COUNT:
		return number_or_text("integer", "^(unlimited|[0-9]+)$");
	case OPTION_USER:
		return number_or_text(
			"integer",
			"^([0-9]+|[A-Za-z_][A-Za-z0-9._$-]*)(:([0-9]+|[A-Za-z_][A-Za-z0-9._$-]*))?$");
	case OPTION_GUEST_PATH:
		return json_pack("{ssss}", "type", "string", "pattern", "^[/~]");
	default:
		return json_pack("{sssi}", "type", "string", "minLength", !option->may_be_empty);
	}
}

static json_t *schema_of_list(const struct policy_option *option)
{
	json_t *item = schema_of_value(option);
	json_t *forms = json_pack("[{sssO}o]", "type", "array", "items", item, item);
	if (option_takes_pairs(option))
		json_array_append_new(forms,
				      json_pack("{sss{s[ssss]}}", "type", "object", "additionalProperties",
						"type", "string", "number", "boolean", "null"));
	return json_pack("{so}", "anyOf", forms);
}

json_t *policy_schema(void)
{
	json_t *properties = json_pack("{s{ss}}", "$schema", "type", "string");
	FOR_EACH_OPTION(option) {
		json_t *property = option_is_list(option) ? schema_of_list(option) : schema_of_value(option);
		json_object_set_new(property, "description",
				    json_sprintf("%s%s%s", option->value_name ?: "",
						 option->value_name ? ": " : "", option->help));
		json_object_set_new(properties, option->name, property);
	}
	return json_pack("{sssssssbso}", "$schema", "http://json-schema.org/draft-07/schema#", "title",
			 "trapbox policy", "type", "object", "additionalProperties", false, "properties",
			 properties);
}
