/* Reading and writing the value of each kind of option. */
#include <ctype.h>

#include "base/message.h"
#include "helpers/image/reference.h"
#include "supervisor/policy/http_options.h"
#include "supervisor/policy/options.h"
#include "supervisor/policy/quantities.h"
#include "vfs/hiding/glob.h"

#define MAX_ID 4294967294U /* one more is the -1 of chown and setresuid */

/* One value on its way into a policy. */
struct reading {
	Trapbox__Policy *policy;
	const struct policy_option *option;
	const struct option_source *source;
	const char *text;
};

static int refuse(const struct reading *reading, const char *problem)
{
	const struct short_text secret = secret_shown(reading->text);
	const char *text = streq(reading->option->name, "secret") ? secret.text : reading->text;
	size_t shown = reading->option->kind == OPTION_VARIABLE ? strcspn(text, "=") : strlen(text);
	return report_error("%s%s%s%.*s%s: %s", reading->source->prefix, reading->option->name,
			    shown ? " " : "", (int)MIN(shown, 200), text, shown > 200 ? "..." : "", problem);
}

static int accept_value(const struct reading *reading, struct policy_value value)
{
	const ProtobufCFieldDescriptor *field = option_field(reading->option);
	if (policy_count(reading->policy, field) >= POLICY_MAX_ITEMS)
		return refuse(reading, short_printf("a list holds at most %d items", POLICY_MAX_ITEMS).text);
	policy_put(reading->policy, field, value);
	return 0;
}

static int read_switch(const struct reading *reading)
{
	static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1", "n", "y"};
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (strcasecmp(reading->text, words[i]) == 0)
			return accept_value(reading, (struct policy_value){.number = i % 2});
	return refuse(reading, "expected true or false");
}

static char *lower_case(const char *text)
{
	char *copy = xstrdup(text);
	for (char *c = copy; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	return copy;
}

static int read_text(const struct reading *reading)
{
	const struct policy_option *option = reading->option;
	const char *problem = option->check ? option->check(reading->text) : NULL;
	if (problem)
		return refuse(reading, problem);
	AUTO_FREE char *lowered = option->ignores_case ? lower_case(reading->text) : NULL;
	return accept_value(reading, (struct policy_value){.text = lowered ?: reading->text});
}

static int read_pattern(const struct reading *reading)
{
	if (!starts_with(reading->text, "~/"))
		return read_text(reading);
	AUTO_FREE char *home = realpath(getenv("HOME") ?: "", NULL);
	if (!home)
		return refuse(reading, "HOME names no folder, so ~ has no meaning");
	AUTO_FREE char *quoted = glob_quote(home), *pattern = path_join(quoted, reading->text + 2);
	struct reading expanded = *reading;
	expanded.text = pattern;
	return read_text(&expanded);
}

static int read_variable(const struct reading *reading)
{
	size_t length = strcspn(reading->text, "=");
	if (!length || strcspn(reading->text, " \t\n") < length)
		return refuse(reading, "expected NAME or NAME=VALUE");
	return read_text(reading);
}

static const char *make_absolute(const char *text, const char *folder, bool may_be_relative, char **path)
{
	AUTO_FREE char *current = NULL;
	if (!*text)
		return "the path is empty";
	if (*text == '~') {
		folder = getenv("HOME");
		if (text[1] && text[1] != '/')
			return "~USER is not supported: write the whole path, or ./~NAME";
		if (!folder || *folder != '/')
			return "HOME is not set, so ~ has no meaning";
		text++;
	} else if (*text == '/') {
		folder = "/";
	} else if (!may_be_relative) {
		return "the guest path must be absolute";
	} else if (!folder && !(folder = current = getcwd(NULL, 0))) {
		return "the current folder no longer exists";
	}
	AUTO_FREE char *joined = path_join(folder, text);
	*path = path_normalize(joined);
	return strlen(*path) < PATH_MAX ? NULL : "the path is too long";
}

static int read_path(const struct reading *reading)
{
	AUTO_FREE char *path = NULL;
	const char *problem = make_absolute(reading->text, reading->source->folder,
					    reading->option->kind == OPTION_HOST_PATH, &path);
	return problem ? refuse(reading, problem)
		       : accept_value(reading, (struct policy_value){.text = path});
}

/* The colon that parts HOST from GUEST, if any. One inside a name has no path after it. */
static const char *find_separator(const struct reading *reading)
{
	const char *text = reading->text;
	for (const char *colon = strchr(text, ':'); colon; colon = strchr(colon + 1, ':'))
		if (colon[1] == '/' || colon[1] == '~')
			return colon;
	AUTO_FREE char *whole = NULL;
	const char *colon = strrchr(text, ':');
	bool exists = colon && !make_absolute(text, reading->source->folder, true, &whole) &&
		      access(whole, F_OK) == 0;
	return exists ? NULL : colon;
}

static int read_mount(const struct reading *reading)
{
	const char *colon = find_separator(reading);
	const char *last = strrchr(reading->text, ':');
	if (colon && (streq(last, ":ro") || streq(last, ":rw")))
		return refuse(reading, "a mount takes no :ro or :rw, since the option gives its kind");
	AUTO_FREE char *spelled = xstrndup(reading->text, colon ? colon - reading->text : PATH_MAX + 1);
	AUTO_FREE char *host = NULL, *guest = NULL;
	const char *problem = make_absolute(spelled, reading->source->folder, true, &host);
	if (!problem && colon)
		problem = make_absolute(colon + 1, NULL, false, &guest);
	if (problem)
		return refuse(reading, problem);
	Trapbox__Mount mount = TRAPBOX__MOUNT__INIT;
	mount.host = host;
	mount.guest = guest ?: host;
	return accept_value(reading, (struct policy_value){.message = &mount.base});
}

static bool parse_id(const char *text, uint32_t *id)
{
	uint64_t number = streq(text, "sandbox") ? 1000 : 0;
	bool valid = streq(text, "sandbox") || streq(text, "root") || parse_decimal(text, MAX_ID, &number);
	*id = number;
	return valid;
}

static bool is_account(const char *text)
{
	const size_t length =
		strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-$");
	return parse_id(text, &(uint32_t){0}) ||
	       ((isalpha((unsigned char)*text) || *text == '_') && !text[length]);
}

static int read_user(const struct reading *reading)
{
	const char *colon = strchrnul(reading->text, ':');
	AUTO_FREE char *uid = xstrndup(reading->text, colon - reading->text);
	const char *gid = *colon ? colon + 1 : uid;
	Trapbox__User user = TRAPBOX__USER__INIT;
	if (!is_account(uid) || !is_account(gid))
		return refuse(reading, "expected UID or UID:GID, as numbers below 4294967295");
	const bool has_ids = parse_id(uid, &user.uid) & parse_id(gid, &user.gid);
	if (!has_ids)
		user.uid = user.gid = POLICY_UNKNOWN_ID;
	user.spelled = !has_ids || (*colon && user.uid == user.gid) ? (char *)reading->text : NULL;
	return accept_value(reading, (struct policy_value){.message = &user.base});
}

static int read_image(const struct reading *reading)
{
	const char *relative = image_reference_path(reading->text);
	AUTO_FREE char *path = NULL;
	AUTO_REFERENCE struct image_reference reference;
	const char *problem = image_reference_parse(reading->text, &reference)
				      ?: relative
					 ? make_absolute(relative, reading->source->folder, true, &path)
					 : NULL;
	AUTO_FREE char *whole =
		path ? xprintf("%.*s%s", (int)(relative - reading->text), reading->text, path) : NULL;
	return problem ? refuse(reading, problem)
		       : accept_value(reading, (struct policy_value){.text = whole ?: reading->text});
}

static int read_choice(const struct reading *reading)
{
	const ProtobufCEnumDescriptor *choices = option_field(reading->option)->descriptor;
	AUTO_BUFFER struct buffer names = {0};
	for (size_t i = 0; i < choices->n_values; i++) {
		if (strcasecmp(reading->text, choices->values[i].name) == 0)
			return accept_value(reading,
					    (struct policy_value){.number = choices->values[i].value});
		const char *joint = i + 1 == choices->n_values ? " or " : ", ";
		buffer_printf(&names, "%s%s", i ? joint : "expected ", choices->values[i].name);
	}
	AUTO_FREE char *problem = lower_case(buffer_text(&names));
	return refuse(reading, problem);
}

static enum quantity quantity_of(const struct policy_option *option)
{
	if (option->kind == OPTION_COUNT)
		return QUANTITY_COUNT;
	return option->kind == OPTION_SIZE ? QUANTITY_SIZE : QUANTITY_TIME;
}

/* Unlike a count, it takes all 64 bits. */
static const char *parse_seed(const char *text, uint64_t *seed)
{
	const bool is_number = !text[strspn(text, "0123456789")];
	*seed = is_number ? strtoull(text, NULL, 10) : 0;
	const bool is_valid =
		is_number ? *seed != POLICY_UNLIMITED
			  : !quantity_parse(QUANTITY_COUNT, text, seed) && *seed == POLICY_UNLIMITED;
	return is_valid ? NULL : "expected a whole number below 2^64 - 1, or \"none\"";
}

static int read_quantity(const struct reading *reading)
{
	const struct policy_option *option = reading->option;
	enum quantity kind = quantity_of(option);
	uint64_t number;
	const char *problem = streq(option->name, "seed") ? parse_seed(reading->text, &number)
							  : quantity_parse(kind, reading->text, &number);
	if (problem)
		return refuse(reading, problem);
	if (number < option->least) {
		AUTO_FREE char *advice = xprintf("must be at least %s, or \"unlimited\"",
						 quantity_format(kind, option->least).text);
		return refuse(reading, advice);
	}
	return accept_value(reading, (struct policy_value){.number = number});
}

int option_set(Trapbox__Policy *policy, const struct policy_option *option, const char *text,
	       const struct option_source *source)
{
	static int (*const readers[])(const struct reading *reading) = {
		[OPTION_SWITCH] = read_switch,   [OPTION_TEXT] = read_text,
		[OPTION_PATTERN] = read_pattern, [OPTION_VARIABLE] = read_variable,
		[OPTION_HOST_PATH] = read_path,  [OPTION_GUEST_PATH] = read_path,
		[OPTION_MOUNT] = read_mount,     [OPTION_USER] = read_user,
		[OPTION_CHOICE] = read_choice,   [OPTION_SIZE] = read_quantity,
		[OPTION_TIME] = read_quantity,   [OPTION_COUNT] = read_quantity,
		[OPTION_IMAGE] = read_image,
	};
	const struct reading reading = {policy, option, source, text};
	return *text || option->may_be_empty ? readers[option->kind](&reading)
					     : refuse(&reading, "the value is empty");
}

/* A file's reader drops blanks at the end of a value, so a slash shields those that belong to the name. */
static char *format_path(const char *path)
{
	return xprintf("%s%s", path, *path && strchr(" \t\n", path[strlen(path) - 1]) ? "/" : "");
}

static char *format_mount(const Trapbox__Mount *mount)
{
	AUTO_FREE char *guest = format_path(mount->guest);
	bool is_in_place = streq(mount->host, mount->guest) && !strchr(mount->host, ':');
	return is_in_place ? TAKE(guest) : xprintf("%s:%s", mount->host, guest);
}

char *option_format(const struct policy_option *option, struct policy_value value)
{
	const Trapbox__User *user = (const Trapbox__User *)value.message;
	const ProtobufCEnumValue *choice;
	switch (option->kind) {
	case OPTION_SWITCH:
		return xstrdup(value.number ? "true" : "false");
	case OPTION_MOUNT:
		return format_mount((const Trapbox__Mount *)value.message);
	case OPTION_HOST_PATH:
	case OPTION_GUEST_PATH:
		return format_path(value.text);
	case OPTION_USER:
		return user->spelled            ? xstrdup(user->spelled)
		       : user->uid == user->gid ? xprintf("%u", user->uid)
						: xprintf("%u:%u", user->uid, user->gid);
	case OPTION_CHOICE:
		choice = protobuf_c_enum_descriptor_get_value(option_field(option)->descriptor,
							      (int)value.number);
		return lower_case(choice ? choice->name : "unknown");
	case OPTION_SIZE:
	case OPTION_TIME:
	case OPTION_COUNT:
		return xstrdup(streq(option->name, "seed") && value.number == POLICY_UNLIMITED
				       ? "none"
				       : quantity_format(quantity_of(option), value.number).text);
	default:
		return xstrdup(value.text);
	}
}

void option_list_values(const struct policy_option *option, const Trapbox__Policy *policy,
			struct strings *values)
{
	const ProtobufCFieldDescriptor *field = option_field(option);
	for (size_t i = 0; i < policy_count(policy, field); i++)
		strings_add_owned(values, option_format(option, policy_get(policy, field, i)));
}
