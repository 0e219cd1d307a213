#include "helpers/fetch/distribution.h"

#include <ctype.h>
#include <jansson.h>
#include <poll.h>

#include "base/message.h"

#define MAX_REDIRECTS 10
/* In a row that bring nothing new, and in all. */
#define MAX_IDLE_TRIES 4
#define MAX_TRIES 100
#define FIRST_PAUSE_MS 200
#define MAX_PAUSE_SECONDS 30
#define ACCEPT_MANIFESTS                                                \
	"Accept: " MEDIA_OCI_INDEX ", " MEDIA_OCI_MANIFEST              \
	", application/vnd.docker.distribution.manifest.list.v2+json, " \
	"application/vnd.docker.distribution.manifest.v2+json\r\n"

int repository_open(struct repository *repository, const char *host, const char *name)
{
	AUTO_FREE char *text = xprintf("https://%s", host), *own = docker_folder();
	*repository = (struct repository){.name = name};
	if (!url_parse(text, NULL, &repository->registry))
		return report_error("%s is not HOST or HOST:PORT", host);
	strings_add_owned(&repository->settings.trusted_folders, xprintf("/etc/docker/certs.d/%s", host));
	if (own)
		strings_add_owned(&repository->settings.trusted_folders, xprintf("%s/certs.d/%s", own, host));
	const char *problem = proxy_from_environment(&repository->settings.proxy);
	return problem ? report_error("HTTPS_PROXY: %s", problem) : 0;
}

/* Credentials go only to where the first request went. `*is_home` says whether the answer is from there. */
static int follow(struct repository *repository, const struct url *first, struct http_request request,
		  struct http_response *response, bool *is_home)
{
	AUTO_URL struct url moved = {0};
	const struct http_request whole = request;
	for (int count = 0; count <= MAX_REDIRECTS; count++) {
		const struct url *url = count ? &moved : first;
		*is_home = urls_share_origin(url, first);
		request.authorization = *is_home ? whole.authorization : NULL;
		request.form = *is_home ? whole.form : NULL;
		if (!url_may_follow(&repository->registry, url))
			return report_error("%s leads to http://%s, and plain HTTP is for loopback only",
					    repository->registry.authority, url->authority);
		const int err = http_exchange(&repository->settings, url, &request, response);
		const char *location =
			!err && response->status / 100 == 3 ? http_header(response, "Location", "") : NULL;
		if (!location)
			return err;
		AUTO_URL struct url left = moved;
		if (!url_parse(location, count ? &left : first, &moved))
			return report_error("%s redirects to something that is no URL", first->authority);
	}
	return report_error("%s redirects more than %d times", first->authority, MAX_REDIRECTS);
}

/* The value of NAME in `Bearer NAME="VALUE", ...`, or NULL. */
static char *parameter_of(const char *challenge, const char *name)
{
	for (const char *at = strchrnul(challenge, ' '); *(at += strspn(at, " \t,"));) {
		const size_t length = strcspn(at, "=");
		const bool is_wanted = length == strlen(name) && strncasecmp(at, name, length) == 0,
			   is_quoted = at[length] && at[length + 1] == '"';
		AUTO_BUFFER struct buffer value = {0};
		for (at += length + !!at[length] + is_quoted; *at && *at != (is_quoted ? '"' : ','); at++) {
			at += is_quoted && *at == '\\' && at[1];
			buffer_add(&value, at, 1);
		}
		if (is_wanted)
			return buffer_take(&value);
		at += !!*at;
	}
	return NULL;
}

static bool is_passing(const struct http_response *response)
{
	return response->status == 408 || response->status == 429 ||
	       (response->status >= 500 && response->status != 501);
}

static int report_status(const struct repository *repository, const char *what,
			 const struct http_response *response)
{
	const struct credentials *credentials = &repository->credentials;
	json_t *document = json_loads(buffer_text(&response->body), 0, NULL);
	const char *said = json_string_value(
		json_object_get(json_array_get(json_object_get(document, "errors"), 0), "message")
			?: json_object_get(document, "details"));
	AUTO_BUFFER struct buffer line = {0};
	buffer_printf(&line, "%s: %s: HTTP status %d%s%.300s", repository->registry.authority, what,
		      response->status, said ? ", " : "", said ?: "");
	json_decref(document);
	if (response->status == HTTP_UNAUTHORIZED || response->status == 403)
		buffer_add_text(&line,
				credentials->basic || credentials->refresh_token
					? ". Check the name, and the credentials that docker login has stored"
					: ". Check the name. A private image needs credentials in Docker's "
					  "config.json");
	if (response->status == HTTP_UNAUTHORIZED && credentials->remark)
		buffer_printf(&line, " (%s)", credentials->remark);
	report_error("%s", line.data);
	return is_passing(response) ? -E_PASSING : -EACCES;
}

static int take_token(struct repository *repository, const struct http_response *response)
{
	json_t *document = json_loads(buffer_text(&response->body), 0, NULL);
	const json_t *first = json_object_get(document, "token");
	const char *token = json_string_value(json_string_length(first)
						      ? first
						      : json_object_get(document, "access_token"))
				    ?: "",
		   *end = token;
	while (isgraph((uint8_t)*end))
		end++;
	free(repository->authorization);
	repository->authorization = *token && !*end ? xprintf("Bearer %s", token) : NULL;
	json_decref(document);
	return repository->authorization ? 0
					 : report_error("%s: its token service has given no token",
							repository->registry.authority);
}

static int get_token(struct repository *repository, const char *challenge)
{
	const struct credentials *credentials = &repository->credentials;
	AUTO_FREE char *realm = parameter_of(challenge, "realm"),
		       *service = parameter_of(challenge, "service");
	AUTO_FREE char *scope = xprintf("repository:%s:pull", repository->name);
	AUTO_BUFFER struct buffer fields = {0};
	buffer_add_text(&fields, "scope=");
	add_url_encoded(&fields, scope);
	buffer_add_text(&fields, service ? "&service=" : "");
	add_url_encoded(&fields, service ?: "");
	buffer_add_text(&fields, credentials->refresh_token
					 ? "&grant_type=refresh_token&client_id=trapbox&refresh_token="
					 : "");
	add_url_encoded(&fields, credentials->refresh_token ?: "");
	AUTO_FREE char *text =
		credentials->refresh_token || !realm
			? xstrdup(realm ?: "")
			: xprintf("%s%c%s", realm, strchr(realm, '?') ? '&' : '?', fields.data);
	AUTO_URL struct url url = {0};
	if (!realm || !url_parse(text, &repository->registry, &url))
		return report_error("%s asks for a token, but names no service that gives one",
				    repository->registry.authority);
	const struct http_request request = {credentials->refresh_token ? NULL : credentials->basic,
					     .form = credentials->refresh_token ? fields.data : NULL,
					     .file = -1};
	AUTO_RESPONSE struct http_response response = {0};
	return follow(repository, &url, request, &response, &(bool){false})
		       ?: http_is_success(&response)
			  ? take_token(repository, &response)
			  : report_status(repository, "getting a token", &response);
}

static int log_in(struct repository *repository, const struct http_response *refusal)
{
	const char *bearer = http_header(refusal, "WWW-Authenticate", "Bearer ");
	const int err = repository->has_sought_credentials
				? 0
				: credentials_find(repository->registry.authority, &repository->credentials);
	repository->has_sought_credentials = true;
	if (err || bearer)
		return err ?: get_token(repository, bearer);
	free(repository->authorization);
	repository->authorization =
		repository->credentials.basic ? xstrdup(repository->credentials.basic) : NULL;
	return 0;
}

static int try_once(struct repository *repository, const struct fetch_request *asked, int file,
		    struct http_response *response)
{
	AUTO_FREE char *target = xprintf("/v2/%s/%s/%s", repository->name,
					 asked->is_manifest ? "manifests" : "blobs", asked->reference);
	struct url url = repository->registry;
	url.target = target;
	struct http_request request = {repository->authorization,
				       asked->is_manifest ? ACCEPT_MANIFESTS : NULL, NULL, file,
				       asked->max_bytes};
	bool is_home;
	int err = follow(repository, &url, request, response, &is_home);
	if (!err && is_home && response->status == HTTP_UNAUTHORIZED) {
		err = log_in(repository, response);
		request.authorization = repository->authorization;
		err = err
			      ?: request.authorization ? follow(repository, &url, request, response, &is_home)
						       : 0;
	}
	if (err == -E_NOT_TLS && is_home && !url.is_plain && url_is_loopback(&url))
		return -E_NOT_TLS;
	AUTO_FREE char *what = xprintf("%s%c%s", repository->name, strchr(asked->reference, ':') ? '@' : ':',
				       asked->reference);
	return err == -E_NOT_TLS ? -EPROTO : err ?: http_is_success(response) ? 0 : report_status(repository, what, response);
}

static int try_quietly(struct repository *repository, const struct fetch_request *asked, int file,
		       struct http_response *response, struct strings *said)
{
	struct url *registry = &repository->registry;
	strings_free(said);
	MESSAGES_TO(said);
	/* A tag may move between two tries. */
	int err = asked->is_manifest && ftruncate(file, 0) ? report_errno(errno, "storing a download")
							   : try_once(repository, asked, file, response);
	const bool may_be_on_80 = err == -ECONNREFUSED && url_is_loopback(registry) && !registry->is_plain &&
				  streq(registry->authority, registry->host);
	if (err != -E_NOT_TLS && !may_be_on_80)
		return err;
	strings_free(said);
	registry->is_plain = true;
	registry->port = may_be_on_80 ? 80 : registry->port;
	return try_once(repository, asked, file, response);
}

int repository_fetch(struct repository *repository, const struct fetch_request *request, int file)
{
	AUTO_STRINGS struct strings said = {0};
	AUTO_RESPONSE struct http_response response = {0};
	off_t most = 0;
	int err = try_quietly(repository, request, file, &response, &said);
	for (int tries = 1, idle = 1; err == -E_PASSING && tries < MAX_TRIES; tries++, idle++) {
		struct stat st = {0};
		uint64_t seconds = 0;
		fstat(file, &st);
		idle = st.st_size > most ? 0 : idle;
		most = MAX(most, st.st_size);
		parse_decimal(http_header(&response, "Retry-After", "") ?: "", UINT32_MAX, &seconds);
		if (idle >= MAX_IDLE_TRIES || seconds > MAX_PAUSE_SECONDS)
			break;
		poll(NULL, 0, MAX((int)seconds * 1000, (FIRST_PAUSE_MS << idle) / 2));
		err = try_quietly(repository, request, file, &response, &said);
	}
	for (size_t i = 0; i < said.count; i++)
		notice("%s", said.items[i]);
	return err;
}
