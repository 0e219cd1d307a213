/* What an image may come to. docs/reference/images.md states these. */
#pragma once

#include "base/base.h"

#define MAX_MANIFEST_BYTES (4 << 20)
#define MAX_CONFIG_BYTES (8 << 20)
#define MAX_INDEX_DEPTH 4
#define MAX_LAYERS 256
/* In one layer, and in all of them. A folder that is only implied counts too. */
#define MAX_ENTRIES 2000000
/* Of the paths, link targets and extended attributes of all layers. */
#define MAX_NAME_BYTES (512 << 20)
#define MAX_XATTR_BYTES_OF_ENTRY (256 << 10)
#define MAX_DOWNLOAD_BYTES (128ULL << 30)

/* Layers may unpack to that many times their size, and share this much beyond. */
#define MAX_COMPRESSION_RATIO 100
#define DEFAULT_SPARE_BYTES (2ULL << 30)
#define SPARE_BYTES_VARIABLE "TRAPBOX_IMAGE_SLACK"
