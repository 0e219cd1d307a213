/* What the attempts on the table of approved paths share. */
#pragma once

#include <sys/mman.h>

#include "../../../guest/approved.h"
#include "attempt.h"

#define FRESH (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)
#define WRITABLE (PROT_READ | PROT_WRITE)

static char *const table = (char *)TABLE_ADDRESS;
/* Set by make_table. */
extern bool is_native;

/* With what the supervisor would have approved, but for following links. */
void make_table(const char *path);
int open_slot(int folder, const char *path, const void *how);
char *elsewhere(size_t size);
bool attach_over(char *start, size_t size);
/* Writes the canary's path into a tracee. */
void poke_path(pid_t child, char *place);
/* Tries ranges that end in the table, each in a child. Natively all of them have to work. */
bool from_any_start(bool (*attempt)(char *start, size_t size));

/* The last step, once the table is writable, is gone, or has the canary's path in its second page. */
bool opens_own_path(void);
bool map_in_the_gap(void);
bool opens_planted_path(void);
