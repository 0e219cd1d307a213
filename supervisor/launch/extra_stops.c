#include "supervisor/launch/extra_stops.h"

#include "emulation/measure/extra_traps.h"
#include "supervisor/launch/bpf.h"
#include "supervisor/launch/filter.h"

static uint32_t low_half(unsigned index)
{
	return offsetof(struct seccomp_data, args) + index * sizeof(uint64_t);
}

static void add_stop(struct buffer *program, const struct extra_stop *stop)
{
	const uint8_t for_pointer = stop->pointer ? 4 : 0;
	add_load(program, offsetof(struct seccomp_data, nr));
	add_skip_unless(program, stop->number, 4 + for_pointer);
	add_load(program, low_half(stop->test.index));
	add(program, (struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, stop->test.mask));
	add_skip_unless(program, stop->test.value, 1 + for_pointer);
	if (stop->pointer) {
		add_load(program, low_half(stop->pointer));
		add_skip_unless(program, 0, 2);
		add_load(program, low_half(stop->pointer) + sizeof(uint32_t));
		add_jump(program, BPF_JEQ, 0, 1, 0);
	}
	add_return(program, SECCOMP_RET_TRACE);
}

static bool lets_pass(const struct sock_filter *step)
{
	return step->code == (BPF_RET | BPF_K) &&
	       (step->k == SECCOMP_RET_ALLOW || step->k == (SECCOMP_RET_TRACE | TRACE_DATA_OF_STATS));
}

void filter_add_extra_stops(struct sock_fprog *program, const struct sandbox *sandbox)
{
	const struct extra_traps *traps = own_extra_traps(sandbox);
	if (!traps->stop_count)
		return;
	struct buffer bytes = {0};
	uint32_t passing = SECCOMP_RET_KILL_PROCESS;
	for (unsigned i = 0; i < program->len; i++) {
		struct sock_filter step = program->filter[i];
		if (lets_pass(&step)) {
			passing = step.k;
			step = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, program->len - i - 1);
		}
		add(&bytes, step);
	}
	for (size_t i = 0; i < traps->stop_count; i++)
		add_stop(&bytes, &traps->stops[i]);
	add_return(&bytes, passing);
	free(program->filter);
	*program = (struct sock_fprog){bytes.length / sizeof(struct sock_filter), (void *)bytes.data};
}
