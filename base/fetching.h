/*
 * What trapbox and trapbox-fetch say to each other. That is a program of its own, carried inside the binary,
 * so that no other process pays for loading OpenSSL, or has its code within reach.
 *
 * It is run as `trapbox-fetch HOST REPOSITORY`, with a seqpacket socket for its stdin. Each request comes
 * with an empty file to write, and a pipe for the outcome (base/outcome.h). Blobs are fetched side by side.
 * It checks no digest.
 */
#pragma once

#include "base/base.h"

#define MEDIA_OCI_INDEX "application/vnd.oci.image.index.v1+json"
#define MEDIA_OCI_MANIFEST "application/vnd.oci.image.manifest.v1+json"
#define DOCKER_HUB "registry-1.docker.io"
#define MAX_TAG_LENGTH 128

struct fetch_request {
	uint64_t max_bytes;
	bool is_manifest;
	char reference[MAX_TAG_LENGTH + 1]; /* a tag or a digest */
};
