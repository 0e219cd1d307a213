/* This machine, in the words of OCI's platforms, and of the kernel, which some builders write there. */
#pragma once

#if defined(__aarch64__)
#include "helpers/image/arch/aarch64/platform.h"
#else
#include "helpers/image/arch/x86_64/platform.h"
#endif
