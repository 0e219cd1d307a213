#include "supervisor/cells/packets.h"

#define HEADER_BYTES 5

static struct piece packet_at(const char *header, size_t size)
{
	if (size < HEADER_BYTES)
		return (struct piece){.is = PIECE_INCOMPLETE};
	char digits[HEADER_BYTES] = "";
	memcpy(digits, header + 1, HEADER_BYTES - 1);
	const size_t length = strtoul(digits, NULL, 16);
	if (strspn(digits, "0123456789abcdef") != HEADER_BYTES - 1 || length > MAX_PAYLOAD_BYTES)
		return (struct piece){.is = PIECE_MALFORMED};
	if (size - HEADER_BYTES < length)
		return (struct piece){.is = PIECE_INCOMPLETE};
	return (struct piece){PIECE_PACKET, header[0], header + HEADER_BYTES, length};
}

struct piece piece_at(const char *bytes, size_t size, const char *marker)
{
	const size_t length = strlen(marker);
	const char *stop = memmem(bytes, size, marker, length);
	if (stop == bytes)
		return packet_at(bytes + length, size - length);
	if (!stop) {
		/* The rest of a marker may be on its way. */
		const size_t tail = MIN(size, length);
		stop = memrchr(bytes + size - tail, MARKER_START, tail);
		if (!stop || memcmp(stop, marker, bytes + size - stop) != 0)
			stop = bytes + size;
	}
	return (struct piece){stop == bytes ? PIECE_INCOMPLETE : PIECE_PRINTED, .data = bytes,
			      .size = stop - bytes};
}
