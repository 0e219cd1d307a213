/* What the processor has, and the protections that programs ask of it. */
#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/utsname.h>

#include "../../case.h"

static const char *line_of(const char *text, const char *key)
{
	const char *line = strstr(text, key);
	return line ? format("%.*s", (int)strcspn(line, "\n"), line) : "none";
}

CASE(the_processor_is_described_as_it_is)
{
	struct utsname names;
	MUST(uname(&names));
	SHOW_TEXT(names.machine);
	SHOW_HEX(getauxval(AT_HWCAP));
	SHOW_HEX(getauxval(AT_HWCAP2));
	SHOW(sysconf(_SC_PAGESIZE));
	const char *text = file_text("/proc/cpuinfo");
	SHOW_TEXT(line_of(text, "Features"));
	SHOW_TEXT(line_of(text, "CPU implementer"));
	SHOW_TEXT(line_of(text, "CPU architecture"));
	SHOW_TEXT(line_of(text, "CPU part"));
	/* The kernel emulates this. */
	uint64_t features = 0;
	if (getauxval(AT_HWCAP) & HWCAP_CPUID)
		__asm__("mrs %0, id_aa64isar0_el1" : "=r"(features));
	SHOW_HEX(features);
}

/* Enough of them that two keys never give the same. Without the feature, nothing is signed. */
static uint64_t signatures(void)
{
	uint64_t sum = 0;
	for (uint64_t modifier = 0; modifier < 16; modifier++) {
		register uint64_t x17 __asm__("x17") = (uintptr_t)signatures, x16 __asm__("x16") = modifier;
		__asm__ volatile("pacia1716" : "+r"(x17) : "r"(x16));
		sum = sum * 31 + (x17 >> 48);
	}
	return sum;
}

/* Not by libc's prctl, whose own return address may be signed. */
CASE(keys_of_pointer_authentication)
{
	const uint64_t first = signatures();
	const pid_t child = start_child();
	if (!child)
		_exit(signatures() == first);
	SHOW_TEXT(wait_for(child));
	SHOW(syscall(SYS_prctl, PR_PAC_RESET_KEYS, 1L << 20, 0L, 0L, 0L));
	SHOW(syscall(SYS_prctl, PR_PAC_RESET_KEYS, PR_PAC_APIAKEY, 0L, 0L, 0L));
	SHOW(signatures() == first);
	SHOW_HEX(syscall(SYS_prctl, PR_PAC_GET_ENABLED_KEYS, 0L, 0L, 0L, 0L));
	SHOW(syscall(SYS_prctl, PR_PAC_SET_ENABLED_KEYS, PR_PAC_APDBKEY, 0L, 0L, 0L));
	SHOW_HEX(syscall(SYS_prctl, PR_PAC_GET_ENABLED_KEYS, 0L, 0L, 0L, 0L));
	SHOW(access(".", F_OK));
	finish();
}

CASE(lengths_of_scalable_vectors)
{
	SHOW_HEX(prctl(PR_SVE_GET_VL, 0, 0, 0, 0));
	SHOW_HEX(prctl(PR_SVE_SET_VL, 16, 0, 0, 0));
	SHOW_HEX(prctl(PR_SVE_SET_VL, 17, 0, 0, 0));
	SHOW_HEX(prctl(PR_SVE_GET_VL, 0, 0, 0, 0));
	SHOW_HEX(prctl(PR_SME_GET_VL, 0, 0, 0, 0));
	SHOW_HEX(prctl(PR_SME_SET_VL, 16, 0, 0, 0));
}

static const char *outcome_of(const char *name)
{
	const pid_t child = start_child();
	if (!child)
		_exit(execl(target(name), name, NULL));
	return wait_for(child);
}

CASE(exec_enforces_branch_protection)
{
	SHOW_TEXT(outcome_of("guarded-dynamic"));
	SHOW_TEXT(outcome_of("guarded-static"));
	SHOW_TEXT(outcome_of("guarded-static-pie"));
	MUST(symlink(target("guarded-static-pie"), "interpreter"));
	SHOW_TEXT(outcome_of("relative-interpreter"));
}

CASE(a_library_has_its_branch_protection)
{
	const pid_t child = start_child();
	if (!child)
		((void (*)(void))dlsym(dlopen(target("guarded-library"), RTLD_NOW), "_start"))();
	SHOW_TEXT(wait_for(child));
}

CASE(a_mapping_has_the_branch_protection_that_it_asks_for)
{
	static const uint32_t plain_return = 0xd65f03c0;
	for (int guard = 0; guard <= PROT_BTI; guard += PROT_BTI) {
		char *code = (char *)MUST(mmap(NULL, PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
		memcpy(code, &plain_return, sizeof(plain_return));
		if (SHOW(mprotect(code, PAGE, PROT_READ | PROT_EXEC | guard)))
			continue;
		__builtin___clear_cache(code, code + sizeof(plain_return));
		const pid_t child = start_child();
		if (!child) {
			((void (*)(void))code)();
			finish();
		}
		SHOW_TEXT(wait_for(child));
	}
}

/* Emulators and Windows programs want these. Only the table of approved paths is in the way, just below. */
CASE(low_addresses_are_free)
{
	struct stat st;
	void *const start = (void *)0x110000000;
	CHECK(mmap(start, 60UL << 30, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == start);
	for (int i = 0; i < 20; i++)
		TRY(stat("/usr", &st));
}
