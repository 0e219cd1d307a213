/* --report: one JSON object about a finished run. */
#pragma once

#include "supervisor/audit/denials.h"

#define SHA256_TEXT_SIZE 65

struct run_outcome {
	const struct sandbox *sandbox; /* NULL if it was never set up */
	int exit_status;
	const char *reason;
	uint64_t wall_ms;
	char program_sha256[SHA256_TEXT_SIZE]; /* empty if no program ran */
	const struct denials *denials;
	struct strings mechanisms; /* of a child; else they are found from `sandbox` */
};

void report_hash_program(struct run_outcome *outcome, int fd);
void report_list_mechanisms(const struct sandbox *sandbox, struct strings *names);
int report_write(int fd, const struct run_outcome *outcome);
