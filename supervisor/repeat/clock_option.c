#include "supervisor/repeat/clock_option.h"

#include <time.h>

const char *clock_option_check(const char *text)
{
	const char *rest = strptime(text, "%FT%T%z", &(struct tm){0});
	return rest && !*rest ? NULL : "expected a time such as 2030-01-01T00:00:00Z";
}
