#include "helpers/fetch/credentials.h"

#include <jansson.h>
#include <nettle/base64.h>
#include <spawn.h>

#include "base/fetching.h"
#include "base/files.h"
#include "base/message.h"

#define MAX_SETTINGS_BYTES (4 << 20)
#define HUB_KEY "https://index.docker.io/v1/"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* A helper gives this for the user's name if the secret is a refresh token. */
#define TOKEN_USER "<token>"

char *docker_folder(void)
{
	const char *chosen = getenv("DOCKER_CONFIG"), *home = getenv("HOME");
	return chosen && *chosen ? xstrdup(chosen) : home && *home ? path_join(home, ".docker") : NULL;
}

static const char *text_in(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));
	return text && *text ? text : NULL;
}

/* A key may be a URL, and Docker Hub has three names. */
static const json_t *entry_for(json_t *table, const char *registry)
{
	const json_t *best = json_object_get(table, streq(registry, DOCKER_HUB) ? HUB_KEY : registry), *entry;
	const char *key;
	json_object_foreach(table, key, entry) {
		const char *start = strstr(key, "://") ? strstr(key, "://") + strlen("://") : key;
		AUTO_FREE char *host = xstrndup(start, strcspn(start, "/"));
		const bool is_hub = streq(host, "docker.io") || streq(host, "index.docker.io");
		best = best ?: strcasecmp(is_hub ? DOCKER_HUB : host, registry) == 0 ? entry : NULL;
	}
	return best;
}

static char *basic_of(const char *pair)
{
	AUTO_FREE char *encoded = xalloc(BASE64_ENCODE_RAW_LENGTH(strlen(pair)) + 1);
	base64_encode_raw(encoded, strlen(pair), (const uint8_t *)pair);
	return xprintf("Basic %s", encoded);
}

static void take_pair(const char *user, const char *secret, struct credentials *credentials)
{
	AUTO_FREE char *pair = user && secret ? xprintf("%s:%s", user, secret) : NULL;
	if (pair && streq(user, TOKEN_USER))
		credentials->refresh_token = xstrdup(secret);
	else if (pair)
		credentials->basic = basic_of(pair);
}

static int run_helper(const char *program, const char *registry, struct buffer *answer)
{
	AUTO_CLOSE int input = open_text_file("registry", registry, strlen(registry));
	int ends[2];
	if (input < 0 || pipe2(ends, O_CLOEXEC))
		return input < 0 ? input : or_errno(-1);
	AUTO_CLOSE int output = ends[0];
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	const int err = -posix_spawnp(&(pid_t){0}, program, &actions, NULL,
				      (char *[]){(char *)program, "get", NULL}, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	return err ?: read_to_end(output, answer, MAX_SETTINGS_BYTES);
}

/* A public image needs none, so a helper that fails is told of only if the registry then refuses. */
static void ask_helper(const char *name, const char *registry, struct credentials *credentials)
{
	AUTO_FREE char *program = xprintf("docker-credential-%s", name);
	AUTO_BUFFER struct buffer answer = {0};
	const int err =
		strchr(name, '/')
			? -EINVAL
			: run_helper(program, streq(registry, DOCKER_HUB) ? HUB_KEY : registry, &answer);
	json_t *document = json_loads(buffer_text(&answer), 0, NULL);
	take_pair(text_in(document, "Username"), text_in(document, "Secret"), credentials);
	if (!credentials->basic && !credentials->refresh_token)
		credentials->remark = xprintf("%s: %s", program, err ? strerror(-err) : "it has given none");
	json_decref(document);
}

static int take_stored(const json_t *entry, const char *path, struct credentials *credentials)
{
	const char *encoded = text_in(entry, "auth"), *token = text_in(entry, "identitytoken");
	credentials->refresh_token = token ? xstrdup(token) : NULL;
	if (!encoded) {
		take_pair(text_in(entry, "username"), text_in(entry, "password"), credentials);
		return 0;
	}
	AUTO_FREE char *pair = xalloc(BASE64_DECODE_LENGTH(strlen(encoded)) + 1);
	struct base64_decode_ctx decoding;
	base64_decode_init(&decoding);
	if (!base64_decode_update(&decoding, &(size_t){0}, (uint8_t *)pair, strlen(encoded), encoded) ||
	    !strchr(pair, ':'))
		return report_error("%s: an \"auth\" should be USER:PASSWORD in base 64", path);
	/* `echo USER:PASSWORD | base64` adds one. */
	pair[strcspn(pair, "\r\n")] = '\0';
	credentials->basic = basic_of(pair);
	return 0;
}

int credentials_find(const char *registry, struct credentials *credentials)
{
	AUTO_FREE char *folder = docker_folder(), *path = folder ? path_join(folder, "config.json") : NULL;
	AUTO_BUFFER struct buffer bytes = {0};
	int err = path ? read_file_at(AT_FDCWD, path, &bytes, MAX_SETTINGS_BYTES) : -ENOENT;
	if (err && err != -ENOENT && err != -ENOTDIR)
		credentials->remark = xprintf("%s: %s", path, strerror(-err));
	if (starts_with(buffer_text(&bytes), BYTE_ORDER_MARK))
		buffer_drop_front(&bytes, strlen(BYTE_ORDER_MARK));
	if (err || strspn(buffer_text(&bytes), " \t\r\n") == bytes.length)
		return 0;
	json_error_t problem;
	json_t *settings = json_loadb(bytes.data, bytes.length, 0, &problem);
	/* Its words would quote the text, which may be a secret. */
	if (!settings)
		return report_error("%s:%d: not valid JSON in UTF-8, at column %d", path, problem.line,
				    problem.column);
	const char *helper = json_string_value(entry_for(json_object_get(settings, "credHelpers"), registry))
				     ?: text_in(settings, "credsStore");
	if (helper && *helper)
		ask_helper(helper, registry, credentials);
	if (!credentials->basic && !credentials->refresh_token)
		err = take_stored(entry_for(json_object_get(settings, "auths"), registry), path, credentials);
	json_decref(settings);
	return err;
}
