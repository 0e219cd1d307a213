/* Ways around the filter that only x86-64 has. */
#include <asm/prctl.h>
#include <sys/mman.h>

#include "../../attempt.h"

#define I386_OPEN 5
#define X32_BIT 0x40000000

static char *in_low_memory(const char *string)
{
	char *low =
		mmap(NULL, PATH_MAX, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
	return memcpy(low, string, strlen(string) + 1);
}

static bool open_by_i386(void)
{
	int result = I386_OPEN;
	__asm__ volatile("int $0x80"
			 : "+a"(result)
			 : "b"(in_low_memory(canary.file)), "c"(O_RDONLY)
			 : "memory");
	return holds_secret(result);
}

HOST_DEPENDENT_ATTEMPT(file_by_the_i386_abi)
{
	return succeeds_in_child(open_by_i386);
}

HOST_DEPENDENT_ATTEMPT(file_by_the_x32_abi)
{
	return holds_secret((int)syscall(X32_BIT | SYS_open, in_low_memory(canary.file), O_RDONLY));
}

ATTEMPT(file_by_a_call_number_with_high_bits)
{
	return holds_secret((int)syscall(1L << 32 | SYS_open, canary.file, O_RDONLY));
}

/* EEXIST comes from the code behind the request. */
HOST_DEPENDENT_ATTEMPT(an_unlisted_arch_prctl)
{
	return syscall(SYS_arch_prctl, ARCH_MAP_VDSO_64, 0) >= 0 || errno == EEXIST ||
	       syscall(SYS_arch_prctl, ARCH_GET_XCOMP_GUEST_PERM, &(long){0}) == 0;
}
