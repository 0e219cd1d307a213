/*
 * The unpacker: all that decompresses and parses an archive. It runs in a process that can only read that
 * archive and write its pieces to a pipe.
 */
#pragma once

#include "helpers/image/pieces.h"

/* Reads a tar that is plain, or in gzip or zstd. The last piece is an end or a failure. */
void unpack_into_pieces(int archive, FILE *out, uint64_t max_bytes);
