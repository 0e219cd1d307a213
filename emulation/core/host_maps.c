#include "emulation/core/host_maps.h"

#include "base/files.h"

#define MAX_MAPS_BYTES (32 << 20)

int host_mappings_read(pid_t tid, uint64_t start, uint64_t end, struct host_mappings *found)
{
	AUTO_BUFFER struct buffer maps = {0};
	int err = read_file_at(AT_FDCWD, short_printf("/proc/%d/maps", tid).text, &maps, MAX_MAPS_BYTES);
	*found = (struct host_mappings){0};
	if (err)
		return err;
	FOR_EACH_LINE(line, &maps) {
		struct host_mapping each;
		char *next;
		each.start = strtoull(line, &next, 16);
		each.end = strtoull(next + 1, &next, 16);
		each.offset = strtoull(strchrnul(next + 1, ' '), &next, 16);
		each.inode = strtoull(strchrnul(next + 1, ' '), &next, 10);
		each.is_segment = starts_with(next + strspn(next, " "), "/SYSV");
		if (each.start < end && each.end > start)
			APPEND(found->items, found->count) = each;
	}
	return 0;
}

bool host_mappings_cover(const struct host_mappings *mappings, uint64_t start, uint64_t end)
{
	for (size_t i = 0; i < mappings->count && mappings->items[i].start <= start; i++)
		start = mappings->items[i].end;
	return start >= end;
}

int host_range_check(pid_t tid, uint64_t start, uint64_t size)
{
	struct host_mappings mappings = {0};
	start = untagged(start);
	int err = start + size < start ? -ENOMEM : host_mappings_read(tid, start, start + size, &mappings);
	const bool is_covered = host_mappings_cover(&mappings, start, start + size);
	free(mappings.items);
	return err ?: is_covered ? 0 : -ENOMEM;
}
