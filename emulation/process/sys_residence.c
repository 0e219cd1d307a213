/* Which pages are in memory, and keeping them there. */
#include <sys/mman.h>

#include "emulation/core/handlers.h"
#include "emulation/core/host_maps.h"
#include "emulation/core/host_task.h"
#include "emulation/core/memory.h"

/* So that one call cannot keep us busy. That is 16 GiB. */
#define MAX_PAGES_ASKED (1 << 22)
#define PAGES_AT_ONCE 4096
#define PAGE_IS_PRESENT (1ULL << 63)

/* Where the host's page map does not tell, a page is resident. */
static int report_pages(const struct call *call, int page_map, uint64_t start, uint64_t end)
{
	for (uint64_t page = start / page_bytes(); page < end / page_bytes(); page += PAGES_AT_ONCE) {
		uint64_t entries[PAGES_AT_ONCE];
		uint8_t resident[PAGES_AT_ONCE];
		const size_t count = MIN(end / page_bytes() - page, PAGES_AT_ONCE),
			     size = count * sizeof(*entries);
		const bool is_told =
			page_map >= 0 &&
			pread(page_map, entries, size, (off_t)(page * sizeof(*entries))) == (ssize_t)size;
		for (size_t i = 0; i < count; i++)
			resident[i] = !is_told || (entries[i] & PAGE_IS_PRESENT);
		int err = guest_write(call, call->args[2] + page - untagged(call->args[0]) / page_bytes(),
				      resident, count);
		if (err)
			return err;
	}
	return 0;
}

struct verdict sys_mincore(struct call *call)
{
	const uint64_t start = untagged(call->args[0]), end = start + roundup(call->args[1], page_bytes());
	if (start % page_bytes() || end < start || end - start < call->args[1])
		return reply_error(start % page_bytes() ? -EINVAL : -ENOMEM);
	struct host_mappings mappings;
	int err = host_mappings_read(call->task->tid, start, end, &mappings);
	if (!err && !host_mappings_cover(&mappings, start, end))
		err = -ENOMEM;
	if (!err && (end - start) / page_bytes() > MAX_PAGES_ASKED)
		err = -EAGAIN;
	AUTO_CLOSE int page_map =
		open(short_printf("/proc/%d/pagemap", call->task->tid).text, O_RDONLY | O_CLOEXEC);
	for (size_t i = 0; !err && i < mappings.count; i++) {
		const struct host_mapping *each = &mappings.items[i];
		err = report_pages(call, each->inode || each->is_segment ? -1 : page_map,
				   MAX(each->start, start), MIN(each->end, end));
	}
	free(mappings.items);
	return reply_result(err);
}

struct verdict sys_munlock(struct call *call)
{
	const bool wraps = call->args[0] + call->args[1] < call->args[0];
	return reply_result(wraps ? -EINVAL
				  : host_range_check(call->task->tid, call->args[0], call->args[1]));
}

struct verdict sys_mlock(struct call *call)
{
	return host_can_swap() ? reply_error(-EPERM) : sys_munlock(call);
}

struct verdict sys_mlock2(struct call *call)
{
	return arg_flags(call, 2) & ~MLOCK_ONFAULT ? reply_error(-EINVAL) : sys_mlock(call);
}

struct verdict sys_mlockall(struct call *call)
{
	const unsigned which = arg_flags(call, 0) & ~MCL_ONFAULT;
	if (!which || (which & ~(MCL_CURRENT | MCL_FUTURE)))
		return reply_error(-EINVAL);
	return reply_result(host_can_swap() ? -EPERM : 0);
}
