#include "helpers/tls/trust.h"

#include <fnmatch.h>
#include <openssl/x509v3.h>

#include "base/message.h"
#include "emulation/net/address.h"

/* The binary runs on other distributions than the one that it was built on. */
static const char *const bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
				      "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
				      "/etc/ssl/cert.pem"};

static const char *variable(const char *name)
{
	const char *value = getenv(name);
	return value && *value ? value : NULL;
}

SSL_CTX *trust_new_client(void)
{
	const char *file = variable("SSL_CERT_FILE"), *folder = variable("SSL_CERT_DIR");
	OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL);
	SSL_CTX *context = SSL_CTX_new(TLS_client_method());
	if (!context)
		out_of_memory();
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	if (file && !SSL_CTX_load_verify_file(context, file)) {
		report_error("SSL_CERT_FILE=%s: %s", file,
			     access(file, R_OK) ? strerror(errno) : "it holds no certificates in PEM");
		SSL_CTX_free(context);
		return NULL;
	}
	if (folder)
		SSL_CTX_load_verify_dir(context, folder);
	for (size_t i = 0; !file && i < ARRAY_SIZE(bundles); i++)
		file = access(bundles[i], R_OK) == 0 && SSL_CTX_load_verify_file(context, bundles[i])
			       ? bundles[i]
			       : NULL;
	return context;
}

static void add_files(SSL_CTX *context, const char *folder, const char *pattern)
{
	AUTO_CLOSE int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_STRINGS struct strings names = {0};
	list_folder(fd, &names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *path = path_join(folder, names.items[i]);
		if (fnmatch(pattern, names.items[i], 0) == 0 && !SSL_CTX_load_verify_file(context, path))
			notice("%s holds no certificates in PEM", path);
	}
}

void trust_add_folder(SSL_CTX *context, const char *folder)
{
	add_files(context, folder, "*.crt");
}

void trust_read_ahead(SSL_CTX *context)
{
	AUTO_FREE char *folders = xstrdup(variable("SSL_CERT_DIR") ?: "");
	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));)
		add_files(context, folder, "????????.[0-9]");
}

bool trust_expect_host(SSL *tls, const char *host)
{
	if (ip_parse(host, &(struct ip){0}))
		return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host);
	SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	return SSL_set_tlsext_host_name(tls, host) && SSL_set1_host(tls, host);
}
