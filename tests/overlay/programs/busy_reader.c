/* Holds `file` open and its vector registers full, while its parent makes the first change to that file. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/vectors.h"

int main(void)
{
	volatile int *step =
		mmap(NULL, sizeof(*step), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (fork() == 0) {
		char text[32] = "";
		const int fd = open("file", O_RDONLY);
		const bool are_kept = vectors_outlast(step);
		printf("%s %zd\n", are_kept ? "kept" : "lost", read(fd, text, sizeof(text)));
		return 0;
	}
	while (!*step)
		usleep(1000);
	const bool has_written = write(open("file", O_WRONLY | O_APPEND), "+", 1) == 1;
	*step = 2;
	return wait(NULL) < 0 || !has_written;
}
