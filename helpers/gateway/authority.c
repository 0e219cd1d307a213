#include "helpers/gateway/authority.h"

#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include "base/message.h"
#include "helpers/gateway/bounds.h"

/* A guest's clock may be set to any time, and the key does not outlive the sandbox anyway. */
#define VALID_FROM "19700101000000Z"
#define VALID_UNTIL "21991231235959Z"
#define ALL_OF_V4 "255.255.255.255"
#define ALL_OF_V6 "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"

struct leaf {
	char *host;
	X509 *certificate;
	UT_hash_handle hh;
};

struct authority {
	struct net_rule *sites;
	size_t site_count;
	EVP_PKEY *key, *leaf_key;
	X509_NAME *name;
	X509 *certificate;   /* NULL until it is wanted, and again when a site is added */
	struct leaf *leaves; /* the oldest first */
};

/* With these arguments, OpenSSL fails only for want of memory or of randomness. */
static void require(bool has_worked)
{
	if (has_worked)
		return;
	notice("the gateway cannot make a certificate");
	_exit(EXIT_TRAPBOX_ERROR);
}

struct authority *authority_new(void)
{
	return NEW(struct authority);
}

static void leaf_free(struct leaf *leaf)
{
	X509_free(leaf->certificate);
	free(leaf->host);
	free(leaf);
}

void authority_free(struct authority *authority)
{
	HASH_FREE_ALL(authority->leaves, leaf_free);
	X509_free(authority->certificate);
	X509_NAME_free(authority->name);
	EVP_PKEY_free(authority->key);
	EVP_PKEY_free(authority->leaf_key);
	free(authority->sites);
	free(authority);
}

void authority_add_site(struct authority *authority, const struct net_rule *site)
{
	struct net_rule any_port = *site;
	any_port.port = 0;
	for (size_t i = 0; i < authority->site_count; i++)
		if (authority->sites[i].kind == site->kind &&
		    net_rule_covers(&authority->sites[i], &any_port))
			return;
	APPEND(authority->sites, authority->site_count) = any_port;
	X509_free(TAKE(authority->certificate));
}

bool authority_signs_for(const struct authority *authority, const char *host)
{
	for (size_t i = 0; i < authority->site_count; i++)
		if (site_matches(&authority->sites[i], host, 0))
			return true;
	return false;
}

static uint64_t random_number(void)
{
	uint64_t number = 0;
	require(RAND_bytes((uint8_t *)&number, sizeof(number)) == 1);
	return number >> 1 | 1;
}

static X509_NAME *name_new(const char *part, const char *text)
{
	X509_NAME *name = X509_NAME_new();
	require(name &&
		X509_NAME_add_entry_by_txt(name, part, MBSTRING_ASC, (const uint8_t *)text, -1, -1, 0));
	return name;
}

static X509 *certificate_new(const struct authority *authority, const X509_NAME *subject, EVP_PKEY *key)
{
	X509 *made = X509_new();
	require(made && X509_set_version(made, X509_VERSION_3) &&
		ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), random_number()) &&
		ASN1_TIME_set_string_X509(X509_getm_notBefore(made), VALID_FROM) &&
		ASN1_TIME_set_string_X509(X509_getm_notAfter(made), VALID_UNTIL) &&
		X509_set_subject_name(made, subject) && X509_set_issuer_name(made, authority->name) &&
		X509_set_pubkey(made, key));
	return made;
}

static void extend(X509 *certificate, X509 *issuer, int kind, const char *text)
{
	X509V3_CTX context;
	X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
	X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, kind, text);
	require(extension && X509_add_ext(certificate, extension, -1));
	X509_EXTENSION_free(extension);
}

/* A kind of name that the constraints do not mention would be free of them. */
static char *constraints_of(const struct authority *authority)
{
	struct buffer text = {0};
	bool has_name = false, has_address = false;
	buffer_add_text(&text, "critical");
	for (const struct net_rule *site = authority->sites; site < authority->sites + authority->site_count;
	     site++) {
		has_address |= site->kind == RULE_RANGE;
		has_name |= site->kind != RULE_RANGE;
		if (site->kind == RULE_RANGE)
			buffer_printf(&text, ",permitted;IP:%s/%s", ip_text(site->range.first).text,
				      ip_is_v4(site->range.first) ? ALL_OF_V4 : ALL_OF_V6);
		else
			buffer_printf(&text, ",permitted;DNS:%s", site->name.text);
	}
	if (!has_name)
		buffer_add_text(&text, ",permitted;DNS:invalid");
	if (!has_address)
		buffer_add_text(&text, ",excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::");
	return buffer_take(&text);
}

static X509 *own_certificate(struct authority *authority)
{
	if (authority->certificate)
		return authority->certificate;
	if (!authority->key) {
		AUTO_FREE char *name = xprintf("trapbox sandbox %016lx", random_number());
		authority->name = name_new("CN", name);
		authority->key = EVP_EC_gen("P-256");
		authority->leaf_key = EVP_EC_gen("P-256");
		require(authority->key && authority->leaf_key);
	}
	AUTO_FREE char *constraints = constraints_of(authority);
	X509 *made = certificate_new(authority, authority->name, authority->key);
	extend(made, made, NID_basic_constraints, "critical,CA:TRUE,pathlen:0");
	extend(made, made, NID_key_usage, "critical,keyCertSign");
	extend(made, made, NID_subject_key_identifier, "hash");
	extend(made, made, NID_name_constraints, constraints);
	require(X509_sign(made, authority->key, EVP_sha256()));
	return authority->certificate = made;
}

char *authority_certificate(struct authority *authority)
{
	if (!authority->site_count)
		return xstrdup("");
	BIO *memory = BIO_new(BIO_s_mem());
	char *data = NULL;
	require(memory && PEM_write_bio_X509(memory, own_certificate(authority)));
	const long size = BIO_get_mem_data(memory, &data);
	char *text = xstrndup(data, size);
	BIO_free(memory);
	return text;
}

/* It names its issuer by subject and key alone, so every certificate that the authority has had verifies it.
 */
static X509 *leaf_certificate(struct authority *authority, const char *host)
{
	X509 *issuer = own_certificate(authority);
	X509_NAME *subject = name_new("O", "trapbox gateway");
	X509 *made = certificate_new(authority, subject, authority->leaf_key);
	X509_NAME_free(subject);
	AUTO_FREE char *name = xprintf("%s:%s", ip_parse(host, &(struct ip){0}) ? "IP" : "DNS", host);
	extend(made, issuer, NID_basic_constraints, "critical,CA:FALSE");
	extend(made, issuer, NID_key_usage, "critical,digitalSignature");
	extend(made, issuer, NID_ext_key_usage, "serverAuth");
	extend(made, issuer, NID_subject_key_identifier, "hash");
	extend(made, issuer, NID_authority_key_identifier, "keyid:always");
	extend(made, issuer, NID_subject_alt_name, name);
	require(X509_sign(made, authority->key, EVP_sha256()));
	return made;
}

bool authority_vouch(struct authority *authority, const char *host, SSL *tls)
{
	struct leaf *leaf;
	HASH_FIND_STR(authority->leaves, host, leaf);
	if (!leaf) {
		leaf = NEW(struct leaf);
		leaf->host = xstrdup(host);
		leaf->certificate = leaf_certificate(authority, host);
		HASH_ADD_STR(authority->leaves, host, leaf);
	}
	const bool is_set = SSL_use_cert_and_key(tls, leaf->certificate, authority->leaf_key, NULL, 1) == 1;
	if (HASH_COUNT(authority->leaves) > MAX_CACHED_LEAVES) {
		struct leaf *oldest = authority->leaves;
		HASH_DEL(authority->leaves, oldest);
		leaf_free(oldest);
	}
	return is_set;
}
