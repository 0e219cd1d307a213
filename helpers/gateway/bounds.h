/* What a guest or a server can make the gateway hold. The manual states these. */
#pragma once

#define MAX_HEAD_BYTES (64 << 10) /* the names and values of one head, or of its trailers */
#define MAX_HEAD_FIELDS 256
#define MAX_TARGET_BYTES (16 << 10)
#define MAX_PATH_READINGS 16
#define MAX_STREAMS 100 /* on one HTTP/2 connection */
#define MAX_OPEN_REQUESTS 4096
#define MAX_CACHED_LEAVES 256
#define MAX_GATEWAY_MEMORY (1L << 30)

/* Nothing more is read for a socket that has this much to send. */
#define BATCH_BYTES (128 << 10)
/* How far a stream's sender may run ahead. Only the server is far away. */
#define GUEST_WINDOW_BYTES (256 << 10)
#define SERVER_WINDOW_BYTES (2 << 20)
/* Longer than a round trip, so that a guest cannot bring one about by stalling. */
#define PAUSE_MS 200
#define MAX_ZSTD_WINDOW_LOG 23 /* as RFC 9659 has it */
