/* What `docker login` has stored for a registry, in config.json or with a credential helper. */
#pragma once

#include "base/buffer.h"

struct credentials {
	char *basic;         /* the value of an Authorization header, or NULL */
	char *refresh_token; /* or NULL */
	char *remark;        /* why there may be none; or NULL */
};

/* Docker's folder of settings, or NULL. */
char *docker_folder(void);
/* Reports a file that cannot be read. To have none is no failure. */
int credentials_find(const char *registry, struct credentials *credentials);
