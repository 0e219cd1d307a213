/* A client of one repository, by the OCI distribution specification. */
#pragma once

#include "base/fetching.h"
#include "helpers/fetch/credentials.h"
#include "helpers/fetch/http.h"

struct repository {
	struct url registry;
	const char *name;
	struct line_settings settings;
	struct credentials credentials;
	bool has_sought_credentials;
	char *authorization; /* for the registry alone */
};

/* Both report what fails. */
int repository_open(struct repository *repository, const char *host, const char *name);
int repository_fetch(struct repository *repository, const struct fetch_request *request, int file);
