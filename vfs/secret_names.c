/* In a pattern with a slash, only the "**" at the start may be a wildcard. */
#include "vfs/secret_names.h"

#include <stddef.h>

// clang-format off
const char *const names_of_secrets[] = {
	/* Settings */
	"*.env", "!go.env", "!*example.env", "!*sample.env", "!*template.env", "!default.env",
	"!defaults.env", "!test.env", ".env-local", ".env_local", ".envrc.local", ".dev.vars", ".dev.vars.*",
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
	"config.lock", "config.worktree.lock",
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
