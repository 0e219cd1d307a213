#include "emulation/fast/arch/sites.h"

#define MOV_TO_EAX 0xb8
#define JUMP "\xe9"
#define MOV_BYTES 5
#define STUB_BYTES 17
#define SHARED_JUMP_BYTES 13

/* The most useful first, in case the padding is short. */
static const int served_calls[] = {
	SYS_newfstatat, SYS_openat,     SYS_readlink, SYS_fstat,   SYS_access, SYS_statx,
	SYS_getdents64, SYS_stat,       SYS_lstat,    SYS_open,    SYS_getcwd, SYS_faccessat2,
	SYS_faccessat,  SYS_readlinkat, SYS_getuid,   SYS_geteuid, SYS_getgid, SYS_getegid,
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

static void find_sites(const uint8_t *code, size_t start, size_t end, struct sites *sites)
{
	static const uint8_t tail[] = {0, 0, 0x0f, 0x05};
	for (size_t at = start + MOV_BYTES + 2; at < end && sites->count < MAX_SITES; at++) {
		const uint8_t *last = memchr(code + at, tail[3], end - at);
		if (!last)
			return;
		at = last - code;
		const uint8_t *mov = last - 1 - MOV_BYTES;
		int number = mov[1] | mov[2] << 8;
		if (memcmp(mov + 3, tail, sizeof(tail)) == 0 && *mov == MOV_TO_EAX &&
		    !may_be_prefix(mov[-1]) && rank_of(number) >= 0)
			sites->sites[sites->count++] = (struct site){at - 1, number};
	}
}

void sites_rewrite(uint8_t *code, size_t start, size_t end, size_t room_end, uint64_t destination,
		   struct sites *sites)
{
	find_sites(code, start, end, sites);
	qsort(sites->sites, sites->count, sizeof(*sites->sites), by_rank);
	size_t room = room_end - end;
	sites->count =
		room < SHARED_JUMP_BYTES ? 0 : MIN(sites->count, (room - SHARED_JUMP_BYTES) / STUB_BYTES);
	if (!sites->count)
		return;
	uint8_t *stub = code + end, *shared = stub + sites->count * STUB_BYTES;
	for (size_t i = 0; i < sites->count; i++) {
		uint8_t *site = code + sites->sites[i].syscall_offset,
			*next = mempcpy(stub, site - MOV_BYTES, MOV_BYTES);
		put_relative(site - MOV_BYTES, JUMP, stub);
		next = put_relative(next, "\x48\x8d\x0d", site); /* lea site(%rip), %rcx */
		stub = put_relative(next, JUMP, shared);
	}
	/* movabs $destination, %r11; jmp *%r11. A system call clobbers both registers anyway. */
	mempcpy(mempcpy(mempcpy(shared, "\x49\xbb", 2), &destination, sizeof(destination)), "\x41\xff\xe3",
		3);
	sites->stubs_start = end;
	sites->stubs_end = shared + SHARED_JUMP_BYTES - code;
}

const struct site *site_of_stub(const struct sites *sites, size_t offset)
{
	size_t index = (offset - sites->stubs_start) / STUB_BYTES;
	return index < sites->count ? &sites->sites[index] : NULL;
}
