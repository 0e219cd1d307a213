/*
 * What an interpreter writes. A cell prints straight to stdout and stderr, so what its children and C
 * libraries print arrives too, and survives a crash. Replies travel in the same streams as packets, each in
 * one atomic write: the cell's marker, a kind, four hex digits of length, and the payload.
 *
 * A cell can write any of this. A lie spoils the result of its own sandbox, and nothing more.
 */
#pragma once

#include "base/base.h"

/* A marker begins with this, and does not have it again. */
#define MARKER_START '\x1e'
#define MAX_PAYLOAD_BYTES 4000

enum packet_kind {
	PACKET_RESULT = 'N', /* a result begins. With any payload, it is the cell's value */
	PACKET_FORM = 'T',   /* "SIZE TYPE" of its next form */
	PACKET_DATA = 'D',   /* part of that form */
	PACKET_RESULT_END = 'Z',
	PACKET_CUT = 'C',        /* the interpreter has left something out */
	PACKET_ERROR_NAME = 'X', /* this and the next two may come in parts */
	PACKET_ERROR_VALUE = 'V',
	PACKET_TRACEBACK = 'B',
	PACKET_END = 'E', /* of the cell, in both streams */
};

struct piece {
	enum {
		PIECE_INCOMPLETE,
		PIECE_PRINTED,
		PIECE_PACKET,
		PIECE_MALFORMED,
	} is;
	enum packet_kind kind;
	const char *data; /* what was printed, or the payload */
	size_t size;
};

/* The first piece of a stream, which ends where its data does. */
struct piece piece_at(const char *bytes, size_t size, const char *marker);
