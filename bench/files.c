/* Writes a new file, reads it and maps it, and prints the speed of each in MB/s. Nothing is synced. */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define FILE_SIZE (64 << 20)
#define BLOCK_SIZE (128 << 10)
#define BLOCKS (FILE_SIZE / BLOCK_SIZE)
#define PAGE_SIZE 4096

/* Each block is filled with the low byte of its number. */
static unsigned char block[BLOCK_SIZE];

static void write_file(int fd)
{
	for (int i = 0; i < BLOCKS; i++) {
		memset(block, i, sizeof(block));
		if (write(fd, block, sizeof(block)) != BLOCK_SIZE)
			err(1, "write");
	}
}

static void read_file(int fd)
{
	for (int i = 0; i < BLOCKS; i++)
		if (read(fd, block, sizeof(block)) != BLOCK_SIZE || block[BLOCK_SIZE - 1] != (unsigned char)i)
			errx(1, "block %d was not read as it was written", i);
}

static void map_file(int fd)
{
	unsigned char *bytes = mmap(NULL, FILE_SIZE, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes == MAP_FAILED)
		err(1, "mmap");
	for (int offset = 0; offset < FILE_SIZE; offset += PAGE_SIZE)
		if (bytes[offset] != (unsigned char)(offset / BLOCK_SIZE))
			errx(1, "byte %d was not mapped as it was written", offset);
	munmap(bytes, FILE_SIZE);
}

static double seconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void print_speed(const char *job, void (*use)(int fd), const char *path, int flags)
{
	double start = seconds();
	int fd = open(path, flags);
	if (fd < 0)
		err(1, "%s", path);
	use(fd);
	if (close(fd))
		err(1, "close");
	printf("%s %.1f\n", job, FILE_SIZE / 1e6 / (seconds() - start));
}

int main(void)
{
	char path[] = "/tmp/files.XXXXXX";
	if (close(mkstemp(path)))
		err(1, "%s", path);
	print_speed("write-file", write_file, path, O_WRONLY);
	print_speed("read-file", read_file, path, O_RDONLY);
	print_speed("map-file", map_file, path, O_RDONLY);
	return unlink(path) != 0;
}
