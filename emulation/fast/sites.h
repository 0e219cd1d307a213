/*
 * Rewriting call sites. One instruction shortly before the one that makes the call becomes a jump to a stub,
 * which repeats the instructions from there on and goes to the fast path. All the rest stays where it is, for
 * a miss to return to and for other jumps and threads to land on. The stubs go in the padding after the code.
 * All but the first two functions are in arch/.
 */
#pragma once

#include "emulation/core/arch/registers.h"
#include "emulation/core/task.h"

#define MAX_SITES 96
#define ANY_CALL (-1)
/* How much code before and after a syscall instruction is looked at. */
#define SITE_REACH 120
#define MAX_STUB_BYTES 64
/* Of all the stubs of one image. */
#define MAX_STUBS_BYTES SMALLEST_PAGE_BYTES

/* In offsets of a file, or in addresses. */
struct site {
	uint64_t start, syscall, stub;
	uint64_t hop; /* 0, or some padding nearby, if `start` has room only for a short jump */
	int number;
};

struct sites {
	size_t stubs_start, stubs_end;
	size_t count;
	struct site sites[MAX_SITES];
};

/* Some bytes to be written. */
struct patch {
	uint64_t address;
	size_t size;
	uint8_t bytes[MAX_STUB_BYTES];
};

bool call_is_served(int number);
/* Notes a site whose call is served or varies, if there is room, in the order of their use. */
void sites_add(struct sites *sites, struct site site);

/* `code` is a whole file, with instructions from `start` to `end` and padding from there to `room_end`. */
void sites_rewrite(uint8_t *code, size_t start, size_t end, size_t room_end, uint64_t destination,
		   struct sites *sites);

/*
 * For a site that is known to make calls, of which `site` has the `syscall` and one `number`. `code` points
 * to a copy of that instruction, with SITE_REACH bytes on each side. Fills in `start` and `hop`.
 */
bool site_find(const uint8_t *code, struct site *site);
/* Once it has its `stub` too. They are to be written in this order. Gives their count, or 0. */
size_t site_make_patches(const uint8_t *code, const struct site *site, uint64_t destination,
			 struct patch patches[3]);
/* What takes back the jump at its start. `stub` holds a copy of its stub. */
struct patch site_make_restoring_patch(const uint8_t *stub, const struct site *site);
/* Whether `stub` holds a copy of that site's. */
bool is_stub_of(const uint8_t stub[MAX_STUB_BYTES], const struct site *site);

/* If the task is in its stub, puts it where the original code has got as far. `site` is in addresses. */
bool leave_stub_of(const struct task *task, const struct site *site, bool has_own_jump, registers *values);
/* For a task in the jump that the stubs of an image share. */
void leave_shared_jump(const struct task *task, registers *values);
