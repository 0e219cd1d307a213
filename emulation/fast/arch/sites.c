#include "emulation/fast/arch/sites.h"

#include <emmintrin.h>

#define MOV_TO_EAX 0xb8
#define JUMP "\xe9"
#define MOV_BYTES 5
#define MAX_GAP_BYTES 16
#define STUB_TAIL_BYTES 12
#define SHARED_JUMP_BYTES 13

/* The most useful first, in case the padding is short. */
static const int served_calls[] = {
	SYS_newfstatat, SYS_openat,     SYS_readlink,  SYS_fstat,      SYS_access,
	SYS_statx,      SYS_getdents64, SYS_stat,      SYS_lstat,      SYS_open,
	SYS_getcwd,     SYS_faccessat2, SYS_faccessat, SYS_readlinkat, SYS_getuid,
	SYS_geteuid,    SYS_getgid,     SYS_getegid,   SYS_epoll_wait, SYS_epoll_pwait,
};

static uint8_t *put_relative(uint8_t *at, const char *opcode, const uint8_t *target)
{
	uint8_t *operand = mempcpy(at, opcode, strlen(opcode));
	int32_t distance = (int32_t)(target - (operand + sizeof(distance)));
	return mempcpy(operand, &distance, sizeof(distance));
}

static int rank_of(int number)
{
	for (size_t rank = 0; rank < ARRAY_SIZE(served_calls); rank++)
		if (served_calls[rank] == number)
			return (int)rank;
	return -1;
}

static int by_rank(const void *a, const void *b)
{
	return rank_of(((const struct site *)a)->number) - rank_of(((const struct site *)b)->number);
}

/* After one of these, the same bytes would be another instruction. */
static bool may_be_prefix(uint8_t byte)
{
	return (byte & 0xf0) == 0x40 || byte == 0x66;
}

/* The length of a mov or xor that sets a register other than rax from a register or a constant; else 0. */
static size_t simple_instruction_length(const uint8_t *code)
{
	uint8_t rex = (*code & 0xf0) == 0x40 ? *code++ : 0;
	bool is_wide = rex & 8, sets_high_register = rex & 1;
	if ((code[0] & ~7) == MOV_TO_EAX && !is_wide && (code[0] != MOV_TO_EAX || sets_high_register))
		return (rex != 0) + MOV_BYTES;
	bool between_registers = (code[0] == 0x89 || code[0] == 0x31) && code[1] >= 0xc0;
	return between_registers && ((code[1] & 7) || sets_high_register) ? (rex != 0) + 2 : 0;
}

/* The call that `mov` sets up for that syscall instruction, or -1. */
static int call_made_by(const uint8_t *mov, const uint8_t *syscall)
{
	if (*mov != MOV_TO_EAX || mov[3] || mov[4] || may_be_prefix(mov[-1]))
		return -1;
	const uint8_t *next = mov + MOV_BYTES;
	while (next < syscall && simple_instruction_length(next))
		next += simple_instruction_length(next);
	return next == syscall ? mov[1] | mov[2] << 8 : -1;
}

/* The second byte of the next 0f 05 at or after `at`, or NULL. Either byte alone is too common for memchr. */
static const uint8_t *find_syscall(const uint8_t *at, const uint8_t *end)
{
	for (; end - at >= (ptrdiff_t)sizeof(__m128i); at += sizeof(__m128i)) {
		__m128i first = _mm_cmpeq_epi8(_mm_loadu_si128((const void *)(at - 1)), _mm_set1_epi8(0x0f));
		__m128i second = _mm_cmpeq_epi8(_mm_loadu_si128((const void *)at), _mm_set1_epi8(0x05));
		int found = _mm_movemask_epi8(_mm_and_si128(first, second));
		if (found)
			return at + __builtin_ctz(found);
	}
	for (; at < end; at++)
		if (at[-1] == 0x0f && *at == 0x05)
			return at;
	return NULL;
}

static void find_sites(const uint8_t *code, size_t start, size_t end, struct sites *sites)
{
	for (size_t at = start + MOV_BYTES + MAX_GAP_BYTES + 2; at < end && sites->count < MAX_SITES; at++) {
		const uint8_t *last = find_syscall(code + at, code + end);
		if (!last)
			return;
		at = last - code;
		for (size_t gap = 0; gap <= MAX_GAP_BYTES; gap++) {
			size_t mov = at - 1 - gap - MOV_BYTES;
			int number = call_made_by(code + mov, last - 1);
			if (rank_of(number) >= 0) {
				sites->sites[sites->count++] = (struct site){mov, at - 1, 0, number};
				break;
			}
		}
	}
}

static size_t stub_size(const struct site *site)
{
	return site->syscall - site->mov + STUB_TAIL_BYTES;
}

/* Gives the stubs their places, drops the sites that do not fit, and returns where the shared jump goes. */
static size_t lay_out_stubs(struct sites *sites, size_t next, size_t room_end)
{
	size_t kept = 0;
	for (; kept < sites->count && next + stub_size(&sites->sites[kept]) + SHARED_JUMP_BYTES <= room_end;
	     kept++) {
		sites->sites[kept].stub = next;
		next += stub_size(&sites->sites[kept]);
	}
	sites->count = kept;
	return next;
}

void sites_rewrite(uint8_t *code, size_t start, size_t end, size_t room_end, uint64_t destination,
		   struct sites *sites)
{
	find_sites(code, start, end, sites);
	qsort(sites->sites, sites->count, sizeof(*sites->sites), by_rank);
	uint8_t *shared = code + lay_out_stubs(sites, end, room_end);
	if (!sites->count)
		return;
	for (const struct site *site = sites->sites; site < sites->sites + sites->count; site++) {
		uint8_t *next = mempcpy(code + site->stub, code + site->mov, site->syscall - site->mov);
		next = put_relative(next, "\x48\x8d\x0d", code + site->syscall); /* lea SITE(%rip), %rcx */
		put_relative(next, JUMP, shared);
		put_relative(code + site->mov, JUMP, code + site->stub);
	}
	/* movabs $destination, %r11; jmp *%r11. A system call clobbers both registers anyway. */
	mempcpy(mempcpy(mempcpy(shared, "\x49\xbb", 2), &destination, sizeof(destination)), "\x41\xff\xe3",
		3);
	sites->stubs_start = end;
	sites->stubs_end = shared + SHARED_JUMP_BYTES - code;
}

size_t offset_outside_stub(const struct sites *sites, size_t offset, int *number)
{
	for (const struct site *site = sites->sites; site < sites->sites + sites->count; site++) {
		if (offset - site->stub >= stub_size(site))
			continue;
		*number = site->number;
		return MIN(site->mov + MAX(offset - site->stub, MOV_BYTES), site->syscall);
	}
	return 0;
}
