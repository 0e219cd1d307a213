#include "emulation/files/output_meter.h"

#include "emulation/core/sandbox.h"

size_t output_meter_take(struct sandbox *sandbox, size_t size)
{
	struct output_meter *meter = output_meter_of(sandbox);
	size_t taken = meter->limit ? MIN(size, meter->limit - meter->bytes) : size;
	meter->bytes += taken;
	if (taken < size && !meter->exceeded) {
		meter->exceeded = true;
		if (meter->on_exceeded)
			meter->on_exceeded(sandbox);
	}
	return taken;
}

struct part output_meter_part = {
	.sandbox_bytes = sizeof(struct output_meter),
};
