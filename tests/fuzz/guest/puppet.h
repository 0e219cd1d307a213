/*
 * The guest of the dispatcher's fuzz target. It reads a script as a run of steps: two bytes choose a call,
 * and the next ones its arguments. Most choices give a value that makes sense there, so that even random
 * bytes get deep into the handlers, but every number and every byte of memory can also be spelled out.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/arch/machine.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CALL_LIMIT 512
/* It is there only in a cell, and the director removes it. */
#define START_MARK "/rw/started"

/* So many in a row share a process, and the folders /cow/SCENE and /rw/SCENE. */
#define SCRIPTS_A_SCENE 16

/* What comes on the director's stdin. No larger than a pipe takes at once. */
struct order {
	uint16_t number, size;
	uint8_t script[4092];
};

struct script {
	const uint8_t *next, *end;
	long last_result; /* of the last call that gave a small positive number */
	long child, ipc_id;
	unsigned scene;
};

/* 0 once the script has ended. */
static inline uint8_t take_byte(struct script *script)
{
	return script->next < script->end ? *script->next++ : 0;
}

struct signature {
	int number;
	/* A letter for each argument, as in arguments.c. Braces give the address of a word for each letter
	 * inside. */
	const char *arguments;
};

extern const struct signature signatures[];
extern const size_t signature_count;

void puppet_prepare(void);
/* False if it has started threads or processes, which end only with this one. */
bool puppet_play(const struct order *order);

void arguments_prepare(void);
/* Their memory stays good for at least the next few calls. */
void take_arguments(struct script *script, const char *letters, long arguments[6]);
