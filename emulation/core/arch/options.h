/* The options of prctl and arch_prctl that only one architecture has, and that pass. */
#pragma once

// clang-format off
#ifdef __aarch64__
/* Keys for pointer authentication, tagged addresses and the length of vectors: all the caller's own. */
#define OWN_PRCTL_OPTIONS(EACH) \
	EACH(PR_PAC_RESET_KEYS), EACH(PR_PAC_SET_ENABLED_KEYS), EACH(PR_PAC_GET_ENABLED_KEYS), \
	EACH(PR_SET_TAGGED_ADDR_CTRL), EACH(PR_GET_TAGGED_ADDR_CTRL), \
	EACH(PR_SVE_SET_VL), EACH(PR_SVE_GET_VL), EACH(PR_SME_SET_VL), EACH(PR_SME_GET_VL),
#define ARCH_PRCTL_OPTIONS(EACH)
#else
#include <asm/prctl.h>

#define OWN_PRCTL_OPTIONS(EACH)
#define ARCH_PRCTL_OPTIONS(EACH) \
	EACH(ARCH_SET_FS), EACH(ARCH_GET_FS), EACH(ARCH_SET_GS), EACH(ARCH_GET_GS), \
	EACH(ARCH_GET_CPUID), EACH(ARCH_SET_CPUID), \
	EACH(ARCH_GET_XCOMP_SUPP), EACH(ARCH_GET_XCOMP_PERM), EACH(ARCH_REQ_XCOMP_PERM),
#endif
// clang-format on
