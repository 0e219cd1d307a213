#include "supervisor/gateway/secrets.h"

#include "base/gateway.h"
#include "base/message.h"
#include "supervisor/policy/http_options.h"
#include "supervisor/view/trust.h"

#define MAX_STAND_INS_BYTES (1 << 20)

static const char *const own_variables[] = {
	"HOME",
	"XDG_CONFIG_HOME",
	"XDG_STATE_HOME",
	"TMPDIR",
	"GIT_CONFIG_GLOBAL",
	"GIT_CONFIG_SYSTEM",
	"GIT_CONFIG_NOSYSTEM",
	"SSL_CERT_FILE",
	"SSL_CERT_DIR",
	"TRAPBOX_STATE",
	"TRAPBOX_DISABLE",
};

static bool assigns(const char *assignment, const char *name)
{
	return starts_with(assignment, name) && assignment[strlen(name)] == '=';
}

const char *stand_in_find(const struct strings *stand_ins, const char *name)
{
	for (size_t i = 0; i < stand_ins->count; i++)
		if (assigns(stand_ins->items[i], name))
			return stand_ins->items[i] + strlen(name) + 1;
	return NULL;
}

static int check_not_passed(const Trapbox__Policy *policy, const char *name, const char *value)
{
	for (size_t i = 0; i < policy->n_env; i++) {
		const char *given = policy->env[i], *equals = strchr(given, '=');
		const char *passed = equals ?: getenv(given);
		if (streq(given, name) || assigns(given, name))
			return report_error("--secret %s: -e sets that variable too; leave that out, and the "
					    "guest gets a stand-in",
					    name);
		if (value && passed && strstr(passed, value))
			return report_error("--secret %s: -e %.*s would give the guest its value", name,
					    (int)strcspn(given, "="), given);
	}
	return 0;
}

int secrets_check_added(const Trapbox__Policy *started, const Trapbox__Policy *updated)
{
	int err = 0;
	for (size_t i = 0; !err && i < updated->n_secret; i++)
		err = check_not_passed(started, secret_rule_of(updated->secret[i]).name, NULL);
	return err;
}

int secrets_make_stand_ins(const Trapbox__Policy *policy, struct strings *stand_ins)
{
	for (size_t i = 0; i < policy->n_secret; i++) {
		const struct secret_rule secret = secret_rule_of(policy->secret[i]);
		const char *value = getenv(secret.name);
		if (!value || !*value)
			return report_unset_secret(policy->secret[i]);
		const size_t length = strlen(value);
		if (length < MIN_SECRET_BYTES || length > MAX_SECRET_BYTES)
			return report_error("--secret %s: a secret has from %d to %d bytes",
					    policy->secret[i], MIN_SECRET_BYTES, MAX_SECRET_BYTES);
		if (check_not_passed(policy, secret.name, value))
			return -EINVAL;
		AUTO_FREE char *stand_in = secret_stand_in(length);
		if (!stand_in_find(stand_ins, secret.name))
			strings_add_owned(stand_ins, xprintf("%s=%s", secret.name, stand_in));
	}
	return 0;
}

static void wipe(char **slot)
{
	explicit_bzero(*slot, strlen(*slot));
	for (; *slot; slot++)
		slot[0] = slot[1];
}

void secrets_wipe(const Trapbox__Policy *policy)
{
	for (size_t i = 0; i < policy->n_secret; i++) {
		const struct secret_rule secret = secret_rule_of(policy->secret[i]);
		for (char **slot = environ; *slot;)
			if (assigns(*slot, secret.name))
				wipe(slot);
			else
				slot++;
	}
}

static bool is_own(const char *assignment)
{
	for (size_t i = 0; i < ARRAY_SIZE(own_variables); i++)
		if (assigns(assignment, own_variables[i]))
			return true;
	return false;
}

void secrets_wipe_unknown(void)
{
	for (char **slot = environ; *slot;)
		if (is_own(*slot))
			slot++;
		else
			wipe(slot);
}

/* Not from our own variables, in which the parent's guest may have put a real key. */
int secrets_inherit(const Trapbox__Policy *policy, struct strings *environment)
{
	AUTO_BUFFER struct buffer text = {0};
	AUTO_STRINGS struct strings offered = {0};
	if (read_file_at(AT_FDCWD, TRUST_FOLDER "/" STAND_INS_NAME, &text, MAX_STAND_INS_BYTES) == 0)
		trust_point_variables(environment);
	FOR_EACH_LINE(line, &text)
		strings_add(&offered, line);
	for (size_t i = 0; i < policy->n_secret; i++) {
		const struct secret_rule secret = secret_rule_of(policy->secret[i]);
		const char *stand_in = stand_in_find(&offered, secret.name);
		if (!stand_in)
			return report_error("--secret %s: the sandbox around this one has no such secret",
					    policy->secret[i]);
		if (check_not_passed(policy, secret.name, NULL))
			return -EINVAL;
		environment_assign(environment, xprintf("%s=%s", secret.name, stand_in));
	}
	return 0;
}
