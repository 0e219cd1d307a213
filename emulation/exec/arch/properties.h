/* What a program's GNU properties ask of the pages of its code. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#ifdef __aarch64__
static inline bool properties_can_protect(void)
{
	return getauxval(AT_HWCAP2) & HWCAP2_BTI;
}

static inline int protection_for_property(uint32_t type, uint32_t value)
{
	return type == GNU_PROPERTY_AARCH64_FEATURE_1_AND && (value & GNU_PROPERTY_AARCH64_FEATURE_1_BTI)
		       ? PROT_BTI
		       : 0;
}
#else
static inline bool properties_can_protect(void)
{
	return false;
}

static inline int protection_for_property(uint32_t type UNUSED, uint32_t value UNUSED)
{
	return 0;
}
#endif
