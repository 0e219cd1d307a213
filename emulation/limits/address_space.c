#include "emulation/limits/address_space.h"

#include "emulation/core/host_task.h"
#include "emulation/limits/meters.h"

#define WALK_LIFETIME_IN_COSTS 30
#define MIN_WALK_LIFETIME_MS 20

#define FOR_EACH_MEMBER(space, group) \
	for (struct address_space *space = (group)->members; space; space = space->next_member)

struct address_space *address_space_new(struct address_space *parent)
{
	struct address_space *space = NEW(struct address_space);
	space->references = 1;
	space->group = parent ? parent->group : NEW(struct fork_group);
	space->group->references++;
	if (parent) {
		parent->has_forked = true;
		space->walked_pages = parent->pages;
	}
	return space;
}

struct address_space *address_space_share(struct address_space *space)
{
	space->references++;
	return space;
}

void address_space_drop(struct address_space *space)
{
	if (!space || --space->references)
		return;
	/* What it has gained since the walk may live on in its children. */
	if (space->has_forked)
		space->group->walk_expires_ms = 0;
	if (!--space->group->references)
		free(space->group);
	free(space);
}

static int read_of_task(const struct task *task, const char *name, struct buffer *text)
{
	int err = meter_read_file(task->sandbox, short_printf("/proc/%d/%s", task->tid, name).text, text);
	return means_task_is_leaving(err) ? -ESRCH : err;
}

int address_space_read(const struct task *task)
{
	AUTO_BUFFER struct buffer text = {0};
	int err = read_of_task(task, "status", &text);
	if (err || !strstr(buffer_text(&text), "\nVmRSS:"))
		return err ?: -ESRCH;
	struct address_space *space = limited_process(task->process)->address_space;
	/* gVisor has only the sum, which includes mapped files. */
	space->pages = kilobytes_after(&text, strstr(text.data, "\nRssAnon:") ? "\nRssAnon:" : "\nVmRSS:") +
		       kilobytes_after(&text, "\nVmSwap:");
	space->tables = kilobytes_after(&text, "\nVmPTE:") + kilobytes_after(&text, "\nHugetlbPages:");
	/* The high-water mark includes mapped files. They are read before any large mapping goes. */
	space->most_file_pages = MAX(space->most_file_pages, kilobytes_after(&text, "\nRssFile:") +
								     kilobytes_after(&text, "\nRssShmem:"));
	const uint64_t mark = excess_of(kilobytes_after(&text, "\nVmHWM:"), space->most_file_pages);
	space->peak = MAX(space->peak, MAX(mark, space->pages) + space->tables);
	return 0;
}

static uint64_t tables_of(const struct fork_group *group)
{
	uint64_t total = 0;
	FOR_EACH_MEMBER(space, group)
		total += space->tables;
	return total;
}

void fork_group_add_up(struct fork_group *group)
{
	uint64_t largest = 0, sum = 0;
	FOR_EACH_MEMBER(space, group) {
		largest = MAX(largest, space->pages);
		sum += space->pages;
	}
	group->bytes = (struct byte_range){largest + tables_of(group), sum + tables_of(group)};
}

static int read_faults(const struct task *task, uint64_t *faults)
{
	const int fields_before_minflt = 7;
	AUTO_BUFFER struct buffer text = {0};
	int err = read_of_task(task, "stat", &text);
	char *field = err ? NULL : strrchr(buffer_text(&text), ')');
	for (int i = 0; field && i <= fields_before_minflt; i++)
		field = strchr(field + 1, ' ');
	*faults = field ? strtoull(field, NULL, 10) : 0;
	return err;
}

/* Writing to a page that a fork left shared moves no counter of pages, but it takes a fault. */
void fork_group_count_faults(struct fork_group *group)
{
	if (monotonic_ms() >= group->walk_expires_ms)
		return;
	uint64_t most = group->walked_bytes + tables_of(group);
	FOR_EACH_MEMBER(space, group) {
		uint64_t faults;
		if (read_faults(space->reader, &faults))
			return;
		most += MAX(excess_of(faults, space->walked_faults) * page_bytes(),
			    excess_of(space->pages, space->walked_pages));
	}
	group->bytes.most = MAX(MIN(group->bytes.most, most), group->bytes.least);
}

static int walk(struct address_space *space)
{
	AUTO_BUFFER struct buffer text = {0};
	space->walked_pages = space->pages;
	space->has_forked = false;
	int err = read_faults(space->reader, &space->walked_faults)
			  ?: read_of_task(space->reader, "smaps_rollup", &text);
	/* gVisor has no such file. A task that has really gone is found out afterwards. */
	space->share = err ? space->pages
			   : kilobytes_after(&text, "\nPss_Anon:") + kilobytes_after(&text, "\nSwapPss:");
	space->unshared = excess_of(
		kilobytes_after(&text, "\nPrivate_Clean:") + kilobytes_after(&text, "\nPrivate_Dirty:"),
		kilobytes_after(&text, "\nPss_File:") + kilobytes_after(&text, "\nPss_Shmem:"));
	return err == -ESRCH ? 0 : err;
}

/* Members are walked in turn. What one gives up meanwhile shows again in the shares of the later ones. */
static void take_off_losses(struct address_space *space)
{
	if (address_space_read(space->reader))
		space->pages = space->tables = 0;
	const uint64_t lost = excess_of(space->walked_pages, space->pages);
	space->share = excess_of(space->share, lost);
	space->unshared = excess_of(space->unshared, lost);
}

/*
 * The shares add up to too little while a process that we cannot see has one, at its birth or its death. All
 * of one member, with what the others have to themselves, does not depend on that.
 */
static uint64_t walked_total(const struct fork_group *group)
{
	uint64_t shares = 0, unshared = 0, most_shared = 0;
	FOR_EACH_MEMBER(space, group) {
		shares += space->share;
		unshared += space->unshared;
		most_shared =
			MAX(most_shared, excess_of(MIN(space->pages, space->walked_pages), space->unshared));
	}
	return MAX(shares, unshared + most_shared);
}

int fork_group_walk(struct fork_group *group)
{
	const uint64_t began = own_time_us();
	int err = 0;
	FOR_EACH_MEMBER(space, group)
		err = walk(space) ?: err;
	FOR_EACH_MEMBER(space, group)
		take_off_losses(space);
	if (err) {
		group->walk_expires_ms = 0;
		return err;
	}
	group->walked_bytes = walked_total(group);
	group->walk_expires_ms = monotonic_ms() + MIN_WALK_LIFETIME_MS +
				 (own_time_us() - began) * WALK_LIFETIME_IN_COSTS / 1000;
	group->bytes.least = group->bytes.most = group->walked_bytes + tables_of(group);
	return 0;
}
