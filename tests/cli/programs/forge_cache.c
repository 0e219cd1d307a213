/*
 * forge_cache PREFIX: looks in the fast path's cache for the name PREFIX + "e", then overwrites the whole
 * cache, and tries to read that file. The name is never spelled out before that, so it can only have been
 * prefetched.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../../../guest/approved.h"
#include "../../support/arch/machine.h"

int main(int argc, char **argv)
{
	char line[512], name[256], text[16] = "";
	FILE *maps = fopen("/proc/self/maps", "r");
	while (maps && fgets(line, sizeof(line), maps))
		if (strstr(line, " r--p ") && strstr(line, "/memfd:trapbox") &&
		    strtoul(line, NULL, 16) > TABLE_ADDRESS)
			break;
	if (argc != 2 || !maps || feof(maps))
		errx(2, "no cache");
	char *rest;
	char *cache = (char *)strtoul(line, &rest, 16);
	size_t size = strtoul(rest + 1, NULL, 16) - (size_t)cache;
	(void)snprintf(name, sizeof(name), "%se", argv[1]);
	printf("in the cache: %d\n", memmem(cache, size, name, strlen(name)) != NULL);
	if (mprotect(cache, size, PROT_READ | PROT_WRITE))
		err(2, "mprotect");
	for (size_t i = 0; i < size; i++)
		cache[i] = (char)(i * 7);
	(void)!read((int)OLD_CALL(open, name, O_RDONLY), text, sizeof(text) - 1);
	printf("read: %s\n", text);
	return 0;
}
