/* See helpers/image/arch/platform.h. */
#pragma once

#define OWN_ARCHITECTURE "amd64"
#define OWN_MACHINE "x86_64"
