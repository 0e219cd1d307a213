/* Counts what the guest writes to the user's stdout, stderr and terminal, and cuts it off at a limit. */
#pragma once

#include "emulation/core/sandbox.h"

struct output_meter {
	bool counts_all; /* set before launch, so that even pipes and /dev/null are relayed */
	uint64_t bytes;  /* what was let through */
	uint64_t limit;  /* 0 for none */
	bool exceeded;
	void (*on_exceeded)(struct sandbox *sandbox); /* runs once; may be after the last guest has gone */
};

SANDBOX_STATE(output_meter_of, output_meter, output_meter_part)

/* How many of `size` more bytes may be written. */
size_t output_meter_take(struct sandbox *sandbox, size_t size);
