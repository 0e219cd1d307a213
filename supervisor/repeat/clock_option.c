#include "supervisor/repeat/clock_option.h"

#include <ctype.h>

#include "base/clock.h"

/* Linux's clock ends in April 2262. */
#define START_OF_2262 9214646400
#define LEAP_SECOND 60

static const char expected[] = "expected a time such as 2030-01-01T00:00:00Z or 2030-01-01T09:30:00+02:00";

/* Moves past exactly `digits` digits, and then past one of `separators` unless that is empty. */
static bool take_number(const char **text, int digits, const char *separators, int *number)
{
	for (*number = 0; digits--; ++*text) {
		if (!isdigit((unsigned char)**text))
			return false;
		*number = *number * 10 + (**text - '0');
	}
	return !*separators || (**text && strchr(separators, *(*text)++));
}

static bool take_fraction(const char **text, long *ns)
{
	if (**text != '.')
		return true;
	const char *first = ++*text;
	for (long unit = NS_PER_SECOND / 10; isdigit((unsigned char)**text); ++*text, unit /= 10)
		*ns += (**text - '0') * unit;
	return *text != first;
}

static bool read_offset(const char *text, int *seconds)
{
	int hours, minutes;
	const char sign = *text++;
	if (sign == 'Z' || sign == 'z')
		return !*text;
	if ((sign != '+' && sign != '-') || !take_number(&text, 2, ":", &hours) ||
	    !take_number(&text, 2, "", &minutes))
		return false;
	*seconds = (sign == '-' ? -60 : 60) * (hours * 60 + minutes);
	return !*text && hours < 24 && minutes < 60;
}

/* strptime() takes fields of any width, and days that the month does not have. */
const char *clock_option_parse(const char *text, struct timespec *time)
{
	struct tm given = {0};
	int seconds, offset = 0;
	*time = (struct timespec){0};
	if (!take_number(&text, 4, "-", &given.tm_year) || !take_number(&text, 2, "-", &given.tm_mon) ||
	    !take_number(&text, 2, "Tt ", &given.tm_mday) || !take_number(&text, 2, ":", &given.tm_hour) ||
	    !take_number(&text, 2, ":", &given.tm_min) || !take_number(&text, 2, "", &seconds) ||
	    !take_fraction(&text, &time->tv_nsec) || !read_offset(text, &offset))
		return expected;
	given.tm_year -= 1900;
	given.tm_mon--;
	struct tm normal = given;
	time->tv_sec = timegm(&normal) + seconds - offset;
	if (normal.tm_mon != given.tm_mon || normal.tm_mday != given.tm_mday ||
	    normal.tm_hour != given.tm_hour || seconds > LEAP_SECOND)
		return "there is no such day or time of day";
	return time->tv_sec < 0 || time->tv_sec >= START_OF_2262 ? "must be in the years 1970 to 2261" : NULL;
}

const char *clock_option_check(const char *text)
{
	return streq(text, NO_CLOCK) ? NULL : clock_option_parse(text, &(struct timespec){0});
}
