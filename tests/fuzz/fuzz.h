/*
 * What a fuzz target needs. A target is one file in targets/ that defines LLVMFuzzerTestOneInput(), and a
 * folder of the same name in corpus/. A failure must be reproducible from one file.
 */
#pragma once

#include "base/files.h"

/* The host cannot run this target. */
#define EXIT_SKIPPED 77

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : requirement_failed(#condition, __FILE__, __LINE__))
_Noreturn void requirement_failed(const char *condition, const char *file, int line);
/* Where that says so. */
extern _Thread_local int requirements_fd;

/* Copies with no room to spare, so that ASan sees a read past the end. */
struct buffer input_as_buffer(const uint8_t *data, size_t size);
struct strings input_as_lines(const uint8_t *data, size_t size);
int input_as_file(const uint8_t *data, size_t size);
