#include "emulation/core/fd/collector.h"

#include "emulation/core/fd/descriptor_tables.h"
#include "emulation/core/fd/descriptors.h"

#define MISSES_BEFORE_RELEASE 2
#define MAX_WEIGHT_IN_FLIGHT 8192

struct collector {
	uint64_t scan;
	bool saw_all;
	uint64_t weight_sent;
};

SANDBOX_STATE(collector_of, collector, collector_part)

struct part collector_part = {.sandbox_bytes = sizeof(struct collector)};

struct scan {
	size_t cost, max_cost;
};

void collector_mark(const struct sandbox *sandbox, struct sighting *sighting)
{
	sighting->scan = collector_of(sandbox)->scan;
	sighting->misses = 0;
}

static struct guest_file *mark_record(struct sandbox *sandbox, struct file_id id)
{
	struct guest_file *file = guest_file_find(sandbox, id);
	if (file)
		collector_mark(sandbox, &file->sighting);
	return file;
}

static int mark_descriptor(struct task *task, int fd, void *context)
{
	struct scan *scan = context;
	struct stat st;
	if (++scan->cost > scan->max_cost)
		return -E2BIG;
	int err = descriptor_host_stat(task, fd, &st);
	struct guest_file *file = err ? NULL : mark_record(task->sandbox, file_id_of(&st));
	if (file && file->kind->note_held)
		return file->kind->note_held(file, task, fd);
	return err == -ENOMEM ? err : 0;
}

size_t collector_scan(struct sandbox *sandbox, struct scan_order order)
{
	struct scan scan = {.max_cost = order.max_cost};
	collector_of(sandbox)->scan++;
	collector_of(sandbox)->saw_all =
		(order.every_thread ? visit_descriptors_of_every_thread
				    : visit_descriptors)(sandbox, mark_descriptor, &scan) == 0;
	return scan.cost;
}

bool collector_saw_all(const struct sandbox *sandbox)
{
	return collector_of(sandbox)->saw_all;
}

bool collector_has_met(const struct sandbox *sandbox, const struct sighting *sighting)
{
	return sighting->scan == collector_of(sandbox)->scan;
}

bool collector_is_closed(const struct sandbox *sandbox, struct sighting *sighting)
{
	const bool is_missed = collector_saw_all(sandbox) && !collector_has_met(sandbox, sighting) &&
			       !may_be_in_flight(sandbox, sighting);
	sighting->misses = is_missed ? sighting->misses + 1 : 0;
	return sighting->misses >= MISSES_BEFORE_RELEASE;
}

bool may_be_in_flight(const struct sandbox *sandbox, const struct sighting *sighting)
{
	return sighting->sent && collector_of(sandbox)->weight_sent - sighting->sent < MAX_WEIGHT_IN_FLIGHT;
}

void collector_note_sent(struct sandbox *sandbox, struct sighting *sighting, unsigned weight)
{
	if (!may_be_in_flight(sandbox, sighting))
		collector_of(sandbox)->weight_sent += weight;
	sighting->sent = collector_of(sandbox)->weight_sent;
}

void collector_forget_sent(struct sandbox *sandbox)
{
	collector_of(sandbox)->weight_sent += MAX_WEIGHT_IN_FLIGHT;
}
