/* Prints one line for each source of chance that --seed covers: its name, and what came of it. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static void show(const char *name, const unsigned char *bytes, long size)
{
	if (size <= 0)
		exit(1);
	printf("%s ", name);
	for (long i = 0; i < size; i++)
		printf("%02x", bytes[i]);
	printf("\n");
	fflush(stdout);
}

int main(void)
{
	unsigned char bytes[16];
	const int device = open("/dev/urandom", O_RDONLY);
	show("getrandom", bytes, getrandom(bytes, sizeof(bytes), 0));
	show("urandom", bytes, read(device, bytes, sizeof(bytes)));
	show("random", bytes, read(open("/dev/random", O_RDONLY), bytes, sizeof(bytes)));
	show("readv", bytes, readv(dup(device), &(struct iovec){bytes, sizeof(bytes)}, 1));
	show("pread", bytes, pread(device, bytes, sizeof(bytes), 0));
	show("uuid", bytes, read(open("/proc/sys/kernel/random/uuid", O_RDONLY), bytes, sizeof(bytes)));
	show("AT_RANDOM", (void *)getauxval(AT_RANDOM), sizeof(bytes));
	const pid_t child = fork();
	if (child)
		wait(NULL);
	show(child ? "parent" : "child", bytes, getrandom(bytes, sizeof(bytes), 0));
	if (child)
		printf("&stack %p\n&heap %p\n&mapping %p\n&program %p\n&library %p\n", (void *)bytes,
		       malloc(1), mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), (void *)show,
		       (void *)stdout);
	return 0;
}
