/* The programs that the binary carries. */
#pragma once

/* A memfd of one. */
int launch_make_program(const char *name, const char *start, const char *end);
/* Runs the one that has OpenSSL, whose role is its first argument. Returns only if that fails. */
int launch_become_fetcher(char *const *arguments);
