/* See helpers/image/arch/platform.h. */
#pragma once

#define OWN_ARCHITECTURE "amd64"
#define PLAINEST_VARIANT "v1"
