#include "emulation/fast/sites.h"

#include <emmintrin.h>

#include "emulation/fast/arch/x86_64/moves.h"

#define JUMP "\xe9"
#define SHORT_JUMP 0xeb
#define BREAKPOINTS "\xcc\xcc\xcc\xcc\xcc"
#define RCX_TO "\x48\x8d\x0d" /* lea TARGET(%rip), %rcx */
#define JUMP_BYTES 5
#define RCX_TO_BYTES 7
#define FAR_JUMP_BYTES 13
#define FUNCTION_ALIGNMENT 16

/* `at` holds what is to be at `address`. */
static uint8_t *put_relative(uint8_t *at, uint64_t address, const char *opcode, uint64_t target)
{
	const int32_t distance = (int32_t)(target - (address + strlen(opcode) + sizeof(distance)));
	return mempcpy(mempcpy(at, opcode, strlen(opcode)), &distance, sizeof(distance));
}

/* movabs $destination, %r11; jmp *%r11. A system call clobbers that register and rcx anyway. */
static uint8_t *put_far_jump(uint8_t *at, uint64_t destination)
{
	return mempcpy(mempcpy(mempcpy(at, "\x49\xbb", 2), &destination, sizeof(destination)), "\x41\xff\xe3",
		       3);
}

static size_t moved_bytes(const struct site *site)
{
	return site->syscall - site->start;
}

/* All but its last jump. `code` points to the syscall instruction. */
static uint8_t *put_stub(uint8_t *at, const uint8_t *code, const struct site *site)
{
	return put_relative(mempcpy(at, code - moved_bytes(site), moved_bytes(site)),
			    site->stub + moved_bytes(site), RCX_TO, site->syscall);
}

static size_t stub_size(const struct site *site, bool has_own_jump)
{
	return moved_bytes(site) + RCX_TO_BYTES + (has_own_jump ? FAR_JUMP_BYTES : JUMP_BYTES);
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
	for (size_t at = start + MOVES_REACH + 1; at < end && sites->count < MAX_SITES; at++) {
		const uint8_t *last = find_syscall(code + at, code + end);
		if (!last)
			return;
		at = last - code;
		int number;
		const size_t distance = find_long_move(last - 1, &number);
		if (distance)
			sites_add(sites, (struct site){at - 1 - distance, at - 1, .number = number});
	}
}

/* Gives the stubs their places, drops the sites that do not fit, and returns where the shared jump goes. */
static size_t lay_out_stubs(struct sites *sites, size_t next, size_t room_end)
{
	size_t kept = 0;
	for (;
	     kept < sites->count && next + stub_size(&sites->sites[kept], false) + FAR_JUMP_BYTES <= room_end;
	     kept++) {
		sites->sites[kept].stub = next;
		next += stub_size(&sites->sites[kept], false);
	}
	sites->count = kept;
	return next;
}

void sites_rewrite(uint8_t *code, size_t start, size_t end, size_t room_end, uint64_t destination,
		   struct sites *sites)
{
	find_sites(code, start, end, sites);

	const size_t shared = lay_out_stubs(sites, end, room_end);
	if (!sites->count)
		return;
	for (const struct site *site = sites->sites; site < sites->sites + sites->count; site++) {
		uint8_t *next = put_stub(code + site->stub, code + site->syscall, site);
		put_relative(next, next - code, JUMP, shared);
		put_relative(code + site->start, site->start, JUMP, site->stub);
	}
	sites->stubs_start = end;
	sites->stubs_end = put_far_jump(code + shared, destination) - code;
}

/* Go and LLVM fill the gaps between functions with int3. */
static uint64_t find_padding(const uint8_t *code, uint64_t address)
{
	for (int end = JUMP_BYTES - SITE_REACH; end <= SITE_REACH; end++)
		if ((address + end) % FUNCTION_ALIGNMENT == 0 &&
		    memcmp(code + end - JUMP_BYTES, BREAKPOINTS, JUMP_BYTES) == 0)
			return address + end - JUMP_BYTES;
	return 0;
}

bool site_find(const uint8_t *code, struct site *site)
{
	int number;
	size_t distance = find_long_move(code, &number);
	if (distance && number != ANY_CALL && number != site->number)
		return false;
	site->hop = distance ? 0 : find_padding(code, site->syscall);
	distance = distance ?: site->hop ? find_short_move(code) : 0;
	site->start = site->syscall - distance;
	return distance;
}

size_t site_make_patches(const uint8_t *code, const struct site *site, uint64_t destination,
			 struct patch patches[3])
{
	if (labs((long)(site->stub - site->syscall)) > INT32_MAX / 2)
		return 0;
	patches[0] = (struct patch){site->stub, stub_size(site, true), {0}};
	put_far_jump(put_stub(patches[0].bytes, code, site), destination);
	patches[1] = (struct patch){site->hop ?: site->start, JUMP_BYTES, {0}};
	put_relative(patches[1].bytes, patches[1].address, JUMP, site->stub);
	patches[2] = (struct patch){site->start, 2, {SHORT_JUMP, site->hop - (site->start + 2)}};
	return site->hop ? 3 : 2;
}

struct patch site_make_restoring_patch(const uint8_t *stub, const struct site *site)
{
	struct patch patch = {site->start, site->hop ? 2 : JUMP_BYTES, {0}};
	memcpy(patch.bytes, stub, patch.size);
	return patch;
}

bool is_stub_of(const uint8_t stub[MAX_STUB_BYTES], const struct site *site)
{
	uint8_t expected[RCX_TO_BYTES];
	put_relative(expected, site->stub + moved_bytes(site), RCX_TO, site->syscall);
	return memcmp(stub + moved_bytes(site), expected, sizeof(expected)) == 0;
}

bool leave_stub_of(const struct task *task UNUSED, const struct site *site, bool has_own_jump,
		   registers *values)
{
	const uint64_t offset = values->rip - site->stub;
	if (site->hop && values->rip == site->hop)
		values->rip = site->start;
	else if (offset < stub_size(site, has_own_jump))
		values->rip = MIN(site->start + offset, site->syscall);
	else
		return false;
	return true;
}

void leave_shared_jump(const struct task *task UNUSED, registers *values)
{
	values->rip = values->rcx;
}
