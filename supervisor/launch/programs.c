#include "supervisor/launch/programs.h"

#include <sys/mman.h>

#include "base/files.h"

int launch_make_program(const char *name, const char *start, const char *end)
{
	AUTO_CLOSE int fd = or_errno(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING | MEMFD_EXEC));
	if (fd == -EINVAL)
		fd = or_errno(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
	return fd < 0 ? fd : write_all(fd, start, (uintptr_t)end - (uintptr_t)start) ?: take_fd(&fd);
}

int launch_become_fetcher(char *const *arguments)
{
	extern const char embedded_fetcher[], embedded_fetcher_end[];
	const int fd = launch_make_program(arguments[0], embedded_fetcher, embedded_fetcher_end);
	return fd < 0 ? fd : or_errno(fexecve(fd, arguments, environ));
}
