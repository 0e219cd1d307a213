/* In a pattern with a slash, only the "**" at the start may be a wildcard. */
#include "vfs/hiding/secret_names.h"

#include <ctype.h>
#include <fnmatch.h>

// clang-format off
const char *const names_of_secrets[] = {
	/* Settings */
	"*.env", "!go.env", "!*example.env", "!*sample.env", "!*template.env", "!default.env",
	"!defaults.env", "!test.env", ".env[-_]*", ".envrc", ".envrc.*", "!.env*[-_.]example",
	"!.env*[-_.]sample", "!.env*[-_.]template", "!.env*[-_.]dist", ".dev.vars", ".dev.vars.*",
	"!.dev.vars.example", ".secrets", "**/.streamlit/secrets.toml", ".secrets.toml",
	"local.settings.json",
	/* Infrastructure */
	"*.tfstate", "*.tfstate.backup", "*.tfstate.*.backup", "*.tfvars", "*.tfvars.json", "kubeconfig",
	"*.kubeconfig", ".vault_pass", ".vault_pass.txt", ".vault-pass", ".vault_password",
	/* Keys */
	"id_rsa?*", "id_dsa?*", "id_ecdsa?*", "id_ed25519?*", "!id_*.pub", "*.ppk", "master.key",
	"**/credentials/production.key", "**/credentials/staging.key", "**/credentials/development.key",
	"**/sops/age/keys.txt", ".htpasswd",
	/* The drafts of git's settings, which have their credentials */
	"config.lock", "config.worktree.lock", ".config.sw?", ".gitconfig.sw?", ".yarnrc.yml.sw?",
	/* Clouds and CI */
	"gha-creds-*.json", "git-credentials-*.config", "application_default_credentials.json",
	"serviceAccountKey.json", "*-firebase-adminsdk-*.json", "client_secret.json", "client_secret_*.json",
	NULL,
};

const char *const names_of_logins[] = {
	/* A folder named .env is a Python venv. */
	".env", "!.env/", ".env.*", "!.env.example", "!.env.sample", "!.env.template", "!.env.dist",
	"!.env.defaults", "!.env.test",
	/* Keys */
	".ssh", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", ".gnupg", ".password-store",
	"**/.git/git-crypt",
	/* Clouds */
	".aws", ".azure", ".kube", ".oci", ".s3cfg", ".boto", "**/.config/gcloud", ".vault-token",
	".terraformrc", "credentials.tfrc.json", "rclone.conf", ".databrickscfg", ".sentryclirc",
	/* Logins */
	".netrc", "_netrc", ".authinfo", ".git-credentials", "**/git/credentials", "**/.git/credentials",
	".pgpass", ".pg_service.conf", ".my.cnf", ".mylogin.cnf", "**/.config/gh/hosts.yml",
	"**/glab-cli/config.yml",
	/* Registries */
	".pypirc", ".npmrc", "credentials.toml", "**/.cargo/credentials", "**/.gem/credentials", ".dockercfg",
	".dockerconfigjson", "**/.docker/config.json", "**/containers/auth.json", "**/.m2/settings.xml",
	"**/.m2/settings-security.xml", "**/.gradle/gradle.properties", "**/composer/auth.json",
	"**/.composer/auth.json", "**/pypoetry/auth.toml", "**/huggingface/token", "**/.huggingface/token",
	"**/huggingface/stored_tokens", "**/.kaggle/kaggle.json",
	/* Agents */
	".credentials.json", "**/.codex/auth.json", "oauth_creds.json", "**/opencode/auth.json",
	"**/cursor/auth.json", "**/github-copilot/apps.json", "**/github-copilot/hosts.json",
	"**/goose/secrets.yaml", "**/.aider/oauth-keys.env",
	NULL,
};
// clang-format on

/* The length without one ending that marks a copy. */
static size_t without_ending(const char *name, size_t length)
{
	static const char words[][8] = {"bak", "backup", "old", "orig", "save", "copy", "tmp"};
	if (name[length - 1] == '~')
		return length - 1;
	size_t end = length;
	while (end && !isalpha((unsigned char)name[end - 1]) && strchr("0123456789-_.~", name[end - 1]))
		end--;
	if (starts_with(name + end, ".~"))
		return end;
#pragma GCC unroll 8
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		const size_t size = strlen(words[i]);
		// NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): no word is empty
		if (end > size && (name[end - 1] | 0x20) == words[i][size - 1] &&
		    strchr(".-_ ", name[end - size - 1]) &&
		    strncasecmp(name + end - size, words[i], size) == 0)
			return end - size - 1;
	}
	return length;
}

void list_originals(const char *name, struct strings *originals)
{
	const size_t whole = strlen(name);
	if (*name == '.' && fnmatch(".?*.sw[a-p]", name, 0) == 0) {
		/* Vim adds a dot, though not always to a name that has one. */
		strings_add_owned(originals, xstrndup(name, whole - strlen(".swp")));
		strings_add_owned(originals, xstrndup(name + 1, whole - strlen("..swp")));
	} else if (whole > 2 && *name == '#' && name[whole - 1] == '#') {
		strings_add_owned(originals, xstrndup(name + 1, whole - 2));
	} else {
		size_t length = whole;
		for (size_t next; length && (next = without_ending(name, length)) < length;)
			length = next;
		if (length && length < whole)
			strings_add_owned(originals, xstrndup(name, length));
	}
}

bool is_name_or_copy_of(const char *name, const char *original)
{
	AUTO_STRINGS struct strings originals = {0};
	list_originals(name, &originals);
	return streq(name, original) || strings_contain(&originals, original);
}
