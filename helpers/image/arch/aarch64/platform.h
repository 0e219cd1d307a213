/* See helpers/image/arch/platform.h. */
#pragma once

#define OWN_ARCHITECTURE "arm64"
#define OWN_MACHINE "aarch64"
