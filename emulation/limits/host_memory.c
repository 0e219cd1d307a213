/* How much memory the host has for us. In a container that is the control group's limit. */
#include <sys/sysinfo.h>

#include "emulation/limits/usage.h"

/* The least on the way from the group up to the top. In a container only the top may be visible. */
static uint64_t group_limit(const char *top, char *group, const char *file)
{
	uint64_t least = UINT64_MAX;
	for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
		*end = '\0';
		AUTO_FREE char *path = xprintf("%s%s/%s", top, group, file);
		AUTO_BUFFER struct buffer text = {0};
		uint64_t limit =
			read_file_at(AT_FDCWD, path, &text, 64) ? 0 : strtoull(buffer_text(&text), NULL, 10);
		if (limit)
			least = MIN(least, limit);
	}
	return least;
}

uint64_t host_memory_bytes(void)
{
	struct sysinfo host = {0};
	sysinfo(&host);
	uint64_t total = (uint64_t)host.totalram * host.mem_unit;
	AUTO_BUFFER struct buffer groups = {0};
	read_file_at(AT_FDCWD, "/proc/self/cgroup", &groups, 1 << 16);
	FOR_EACH_LINE(line, &groups) {
		char *version_1 = strstr(line, ":memory:");
		uint64_t limit = total;
		if (version_1)
			limit = group_limit("/sys/fs/cgroup/memory", strchr(version_1 + 1, ':') + 1,
					    "memory.limit_in_bytes");
		else if (starts_with(line, "0::"))
			limit = group_limit("/sys/fs/cgroup", line + strlen("0::"), "memory.max");
		total = MIN(total, limit);
	}
	return total;
}
