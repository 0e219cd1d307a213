/* This machine, in the words of OCI's platforms. Every CPU of OWN_ARCHITECTURE has the instructions of
 * PLAINEST_VARIANT. */
#pragma once

#if defined(__aarch64__)
#include "helpers/image/arch/aarch64/platform.h"
#else
#include "helpers/image/arch/x86_64/platform.h"
#endif
