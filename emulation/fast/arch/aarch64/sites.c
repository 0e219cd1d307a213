#include "emulation/fast/sites.h"

#include "emulation/fast/arch/aarch64/stub.h"
#include "guest/arch/layouts.h"

#define SVC 0xd4000001U
#define BRANCH_AND_LINK 0x94000000U
#define BRANCH_TO_X16 0xd61f0200U
#define PAIR_BELOW_STACK ((KEPT_BY_STUB / 8 & 0x7fU) << 15 | 30 << 10 | 31 << 5 | 16) /* x16 and x30 */
#define STORE_PAIR 0xa9000000U
#define LOAD_PAIR 0xa9400000U
#define MOVE_AND_ZERO 0xd2800000U
#define MOVE_AND_KEEP 0xf2800000U
#define STACK_REGISTER 31
#define WORD sizeof(uint32_t)
#define WORDS_LOOKED_BACK (SITE_REACH / WORD)
#define UNKNOWN_CALL (-2)

_Static_assert(offsetof(struct stub, hit) - offsetof(struct stub, miss) == STUB_HIT_OFFSET,
	       "the entry adds it");

struct far_jump {
	uint32_t moves[3], branch;
};

static uint32_t word_at(const uint8_t *code)
{
	uint32_t word;
	memcpy(&word, code, sizeof(word));
	return word;
}

/* With an immediate that does not count from pc, or between registers. */
static bool only_computes(uint32_t word)
{
	return ((word & 0x1c000000) == 0x10000000 && (word & 0x1f000000) != 0x10000000) ||
	       (word & 0x1e000000) == 0x0a000000 || (word & 0x1fe00000) == 0x1a800000;
}

/* Of one or two general registers, at a constant offset. */
static bool loads_or_stores(uint32_t word)
{
	return (word & 0x3f000000) == 0x39000000 || (word & 0x3f200c00) == 0x38000000 ||
	       (word & 0x3f800000) == 0x29000000;
}

/* It does the same wherever it is run, and cannot fault. */
static bool can_be_moved(uint32_t word)
{
	return only_computes(word) || (loads_or_stores(word) && (word >> 5 & 31) == STACK_REGISTER);
}

/* After a call, a return or a plain branch, what comes before says nothing of the registers. */
static bool ends_run(uint32_t word)
{
	return (word & 0x7c000000) == BRANCH || (word & 0xfe000000) == 0xd6000000;
}

/* Only a guess, since the fast path looks at the number again. */
static int number_set_before(const uint8_t *svc)
{
	for (size_t back = 1; back <= WORDS_LOOKED_BACK && !ends_run(word_at(svc - back * WORD)); back++) {
		const uint32_t word = word_at(svc - back * WORD);
		const bool is_load = loads_or_stores(word) && (word & 1 << 22);
		if ((word & 31) == NUMBER_REGISTER && (only_computes(word) || is_load))
			return (word & 0x7fe00000) == (MOVE_AND_ZERO & INT32_MAX)
				       ? (int)(word >> 5 & UINT16_MAX)
				       : ANY_CALL;
	}
	return UNKNOWN_CALL;
}

static uint32_t branch(uint32_t opcode, uint64_t address, uint64_t target)
{
	return opcode | ((target - address) / WORD & ((1U << BRANCH_REACH_BITS) - 1));
}

static bool is_in_reach(uint64_t from, uint64_t to)
{
	return labs((long)(to - from)) < (long)(WORD << (BRANCH_REACH_BITS - 1)) - MAX_STUB_BYTES;
}

static struct far_jump far_jump_to(uint64_t destination)
{
	struct far_jump jump = {.branch = BRANCH_TO_X16};
	for (uint32_t i = 0; i < ARRAY_SIZE(jump.moves); i++)
		jump.moves[i] = (i ? MOVE_AND_KEEP : MOVE_AND_ZERO) | i << 21 |
				(uint16_t)(destination >> 16 * i) << 5 | 16;
	return jump;
}

static struct stub stub_for(const struct site *site, uint32_t moved, uint64_t far_jump)
{
	return (struct stub){
		moved,
		STORE_PAIR | PAIR_BELOW_STACK,
		branch(BRANCH_AND_LINK, site->stub + offsetof(struct stub, call), far_jump),
		{LOAD_PAIR | PAIR_BELOW_STACK,
		 branch(BRANCH, site->stub + offsetof(struct stub, miss.branch), site->syscall)},
		{LOAD_PAIR | PAIR_BELOW_STACK,
		 branch(BRANCH, site->stub + offsetof(struct stub, hit.branch), site->syscall + WORD)},
	};
}

void sites_rewrite(uint8_t *code, size_t start, size_t end, size_t room_end, uint64_t destination,
		   struct sites *sites)
{
	for (size_t at = roundup(start, WORD) + SITE_REACH; at + WORD <= end; at += WORD)
		if (word_at(code + at) == SVC && can_be_moved(word_at(code + at - WORD)))
			sites_add(sites,
				  (struct site){at - WORD, at, .number = number_set_before(code + at)});
	const size_t first = roundup(end, WORD),
		     room = room_end - MIN(first + sizeof(struct far_jump), room_end);
	sites->count = is_in_reach(start, room_end) ? MIN(sites->count, room / sizeof(struct stub)) : 0;
	if (!sites->count)
		return;
	const size_t shared = first + sites->count * sizeof(struct stub);
	for (struct site *site = sites->sites; site < sites->sites + sites->count; site++) {
		site->stub = first + (site - sites->sites) * sizeof(struct stub);
		const struct stub stub = stub_for(site, word_at(code + site->start), shared);
		memcpy(code + site->stub, &stub, sizeof(stub));
		memcpy(code + site->start, &(uint32_t){branch(BRANCH, site->start, site->stub)}, WORD);
	}
	const struct far_jump jump = far_jump_to(destination);
	memcpy(code + shared, &jump, sizeof(jump));
	sites->stubs_start = first;
	sites->stubs_end = shared + sizeof(jump);
}

bool site_find(const uint8_t *code, struct site *site)
{
	site->start = site->syscall - WORD;
	site->hop = 0;
	return word_at(code) == SVC && can_be_moved(word_at(code - WORD));
}

size_t site_make_patches(const uint8_t *code, const struct site *site, uint64_t destination,
			 struct patch patches[3])
{
	if (!is_in_reach(site->syscall, site->stub))
		return 0;
	const struct stub stub = stub_for(site, word_at(code - WORD), site->stub + sizeof(stub));
	const struct far_jump jump = far_jump_to(destination);
	patches[0] = (struct patch){site->stub, sizeof(stub) + sizeof(jump), {0}};
	memcpy(mempcpy(patches[0].bytes, &stub, sizeof(stub)), &jump, sizeof(jump));
	patches[1] = (struct patch){site->start, WORD, {0}};
	memcpy(patches[1].bytes, &(uint32_t){branch(BRANCH, site->start, site->stub)}, WORD);
	return 2;
}

struct patch site_make_restoring_patch(const uint8_t *stub, const struct site *site)
{
	struct patch patch = {site->start, WORD, {0}};
	memcpy(patch.bytes, stub + offsetof(struct stub, moved), WORD);
	return patch;
}

bool is_stub_of(const uint8_t stub[MAX_STUB_BYTES], const struct site *site)
{
	const struct stub expected = stub_for(site, word_at(stub), site->stub + sizeof(expected));
	return memcmp(stub, &expected, sizeof(expected)) == 0;
}
