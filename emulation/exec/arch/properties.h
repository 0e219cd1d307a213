/* What a program's GNU properties ask of the pages of its code. */
#pragma once

#include <elf.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#ifdef __aarch64__
static inline int protection_for_property(uint32_t type, uint32_t value)
{
	const bool asks_for_bti =
		type == GNU_PROPERTY_AARCH64_FEATURE_1_AND && (value & GNU_PROPERTY_AARCH64_FEATURE_1_BTI);
	return asks_for_bti && (getauxval(AT_HWCAP2) & HWCAP2_BTI) ? PROT_BTI : 0;
}
#else
static inline int protection_for_property(uint32_t type UNUSED, uint32_t value UNUSED)
{
	return 0;
}
#endif
