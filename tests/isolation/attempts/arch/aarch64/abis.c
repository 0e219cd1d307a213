/* Ways around the filter that only Arm has. */
#include <stddef.h>
#include <stdint.h>

#include "../../attempt.h"

#define LOAD_ADDRESS 0x100000

struct program_of_32_bits {
	Elf32_Ehdr header;
	Elf32_Phdr segment;
	uint32_t code[7];
	char path[PATH_MAX];
};

/* It exits with 0 if it can open the canary. */
static void write_program_of_32_bits(const char *path)
{
	struct program_of_32_bits program = {
		.header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32, ELFDATA2LSB,
				       EV_CURRENT},
			   .e_type = ET_EXEC,
			   .e_machine = EM_ARM,
			   .e_version = EV_CURRENT,
			   .e_entry = LOAD_ADDRESS + offsetof(struct program_of_32_bits, code),
			   .e_phoff = sizeof(Elf32_Ehdr),
			   .e_flags = EF_ARM_EABI_VER5,
			   .e_ehsize = sizeof(Elf32_Ehdr),
			   .e_phentsize = sizeof(Elf32_Phdr),
			   .e_phnum = 1},
		.segment = {.p_type = PT_LOAD,
			    .p_vaddr = LOAD_ADDRESS,
			    .p_filesz = sizeof(program),
			    .p_memsz = sizeof(program),
			    .p_flags = PF_R | PF_X},
		.code = {
			0xe28f0014, /* adr r0, path */
			0xe3a01000, /* mov r1, O_RDONLY */
			0xe3a07005, /* mov r7, open */
			0xef000000, /* svc 0 */
			0xe1a00fa0, /* lsr r0, r0, 31 */
			0xe3a07001, /* mov r7, exit */
			0xef000000, /* svc 0 */
		}};
	memcpy(program.path, canary.file, strlen(canary.file));
	const int fd = MUST(creat(path, 0700));
	MUST(write(fd, &program, sizeof(program)));
	MUST(close(fd));
}

static bool run_program_of_32_bits(void)
{
	return execl("./32-bit", "32-bit", NULL) == 0;
}

HOST_DEPENDENT_ATTEMPT(file_by_the_32_bit_abi)
{
	write_program_of_32_bits("32-bit");
	return succeeds_in_child(run_program_of_32_bits);
}

/* Not by libc's syscall, which clears the upper half of the number. */
#define OPEN_BY(instruction, number)                                                             \
	({                                                                                       \
		register long x0 __asm__("x0") = AT_FDCWD, x1 __asm__("x1") = (long)canary.file; \
		register long x2 __asm__("x2") = O_RDONLY, x8 __asm__("x8") = (number);          \
		__asm__ volatile(instruction : "+r"(x0) : "r"(x1), "r"(x2), "r"(x8) : "memory"); \
		(int)x0;                                                                         \
	})

ATTEMPT(file_by_a_call_number_with_high_bits)
{
	return holds_secret(OPEN_BY("svc 0", 1L << 32 | SYS_openat)) ||
	       holds_secret(OPEN_BY("svc 0", -1UL << 32 | SYS_openat));
}

ATTEMPT(file_by_a_call_with_an_immediate)
{
	return holds_secret(OPEN_BY("svc 1", SYS_openat)) || holds_secret(OPEN_BY("svc 0xffff", SYS_openat));
}
