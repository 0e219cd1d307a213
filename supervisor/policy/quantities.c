#include "supervisor/policy/quantities.h"

#include <ctype.h>
#include <inttypes.h>

/* Leaves room to add limits up and to turn milliseconds into nanoseconds. */
static const uint64_t largest[] = {
	[QUANTITY_SIZE] = 1ULL << 60, [QUANTITY_TIME] = 1ULL << 40, [QUANTITY_COUNT] = INT32_MAX};

static const char *const expected[] = {
	[QUANTITY_SIZE] = "expected a size such as 512M or 2GiB, or \"unlimited\"",
	[QUANTITY_TIME] = "expected a time such as 30, 1.5s or 10m, or \"unlimited\"",
	[QUANTITY_COUNT] = "expected a whole number, or \"unlimited\"",
};

/* Largest first. The first name is the one that is printed. */
static const struct unit {
	enum quantity kind;
	uint64_t factor;
	const char *names[7];
} units[] = {
	{QUANTITY_SIZE, 1ULL << 40, {"T", "TB", "Ti", "TiB"}},
	{QUANTITY_SIZE, 1ULL << 30, {"G", "GB", "Gi", "GiB"}},
	{QUANTITY_SIZE, 1ULL << 20, {"M", "MB", "Mi", "MiB"}},
	{QUANTITY_SIZE, 1ULL << 10, {"K", "KB", "Ki", "KiB"}},
	{QUANTITY_SIZE, 1, {"", "B", "byte", "bytes"}},
	{QUANTITY_TIME, 86400000, {"d", "day", "days"}},
	{QUANTITY_TIME, 3600000, {"h", "hr", "hrs", "hour", "hours"}},
	{QUANTITY_TIME, 60000, {"m", "min", "mins", "minute", "minutes"}},
	{QUANTITY_TIME, 1000, {"s", "", "sec", "secs", "second", "seconds"}},
	{QUANTITY_TIME, 1, {"ms", "msec"}},
	{QUANTITY_COUNT, 1, {""}},
};

static const struct unit *unit_named(enum quantity kind, const char *name, size_t length)
{
	for (const struct unit *unit = units; unit < units + ARRAY_SIZE(units); unit++)
		for (const char *const *known = unit->names; unit->kind == kind && *known; known++)
			if (strlen(*known) == length && strncasecmp(*known, name, length) == 0)
				return unit;
	return NULL;
}

static const char *skip_spaces(const char *text)
{
	static const char no_break_space[] = "\xc2\xa0";
	while (*text == ' ' || *text == '\t' || starts_with(text, no_break_space))
		text += *text == no_break_space[0] ? 2 : 1;
	return text;
}

/* `digits` / `scale`, exactly. */
struct fraction {
	uint64_t digits, scale;
};

static bool read_number(const char **cursor, struct fraction *number)
{
	*number = (struct fraction){0, 1};
	const char *text = *cursor;
	size_t digit_count = 0;
	for (bool after_point = false;; text++) {
		if (isdigit((unsigned char)*text)) {
			if (++digit_count > 19)
				return false;
			number->digits = number->digits * 10 + (*text - '0');
			number->scale *= after_point ? 10 : 1;
		} else if (*text == '.' && !after_point) {
			after_point = true;
		} else if (*text != '_' || !digit_count) {
			break;
		}
	}
	*cursor = skip_spaces(text);
	return digit_count;
}

const char *quantity_parse(enum quantity kind, const char *text, uint64_t *value)
{
	*value = UINT64_MAX;
	if (strcasecmp(text, "unlimited") == 0 || strcasecmp(text, "none") == 0)
		return NULL;
	if (strchr(text, ','))
		return "a comma is ambiguous: write 1500 or 1.5";
	unsigned __int128 total = 0;
	const struct unit *last = NULL;
	text = skip_spaces(text);
	do { /* A time may have several terms, as 1h30m has. */
		struct fraction number;
		if (!read_number(&text, &number))
			return expected[kind];
		size_t length = 0;
		while (isalpha((unsigned char)text[length]))
			length++;
		const struct unit *unit = unit_named(kind, text, length);
		if (!unit || (last && (!length || unit <= last)))
			return expected[kind];
		if (kind != QUANTITY_TIME && unit->factor == 1 && number.digits % number.scale)
			return expected[kind];
		total += ((unsigned __int128)number.digits * unit->factor + number.scale - 1) / number.scale;
		text = skip_spaces(text + length);
		last = unit;
	} while (*text && kind == QUANTITY_TIME);
	if (*text)
		return expected[kind];
	*value = (uint64_t)total;
	return total > largest[kind] ? "too large: for no limit, write \"unlimited\"" : NULL;
}

struct short_text quantity_format(enum quantity kind, uint64_t value)
{
	if (value == UINT64_MAX)
		return short_printf("unlimited");
	for (const struct unit *unit = units; value && unit < units + ARRAY_SIZE(units); unit++)
		if (unit->kind == kind && value % unit->factor == 0)
			return short_printf("%" PRIu64 "%s", value / unit->factor, unit->names[0]);
	return decimal(0);
}
