/* Registers the cases, runs the one that is named, and prints its observations. */
#include "case.h"

#define MAX_CASES 512
#define MAX_CPU_SECONDS 120
#define MAX_FILE_BYTES (1L << 30)

static struct {
	const char *name;
	void (*run)(void);
} cases[MAX_CASES];
static size_t case_count;
static bool check_failed;

const char *start_folder;
const char *program_path;
void *bad_pointer = (void *)8;

void register_case(const char *name, void (*run)(void))
{
	if (case_count == MAX_CASES)
		abort();
	cases[case_count].name = name;
	cases[case_count++].run = run;
}

/* Unbuffered, so that fork repeats no line and a crash loses none. */
static void print_observation(int line, const char *expression, const char *value)
{
	dprintf(STDOUT_FILENO, "%d: %s -> %s\n", line, expression, value);
}

static const char *errno_name(void)
{
	return strerrorname_np(errno) ?: format("errno %d", errno);
}

long show_number(int line, const char *call, long result, const char *pattern)
{
	print_observation(line, call, result == -1 ? errno_name() : format(pattern, result));
	return result;
}

static char *quoted(const char *text)
{
	char *copy = malloc(4 * strlen(text) + sizeof("\"\"")), *end = copy;
	*end++ = '"';
	for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++)
		end += sprintf(end, *byte >= ' ' && *byte <= '~' ? "%c" : "\\x%02x", *byte);
	strcpy(end, "\"");
	return copy;
}

void show_text(int line, const char *call, const char *text)
{
	print_observation(line, call, text ? quoted(text) : errno_name());
}

void check(int line, const char *condition, bool holds)
{
	print_observation(line, condition, holds ? "true" : "FALSE");
	check_failed |= !holds;
}

long must(int line, const char *call, long result)
{
	if (result != -1)
		return result;
	print_observation(line, call, format("%s, so the case cannot go on", errno_name()));
	_exit(2);
}

void heading(const char *text)
{
	dprintf(STDOUT_FILENO, "== %s\n", text);
}

void finish(void)
{
	_exit(check_failed);
}

static void lower_limit(int resource, rlim_t most)
{
	struct rlimit limit;
	MUST(getrlimit(resource, &limit));
	if (limit.rlim_cur > most)
		limit.rlim_cur = most;
	MUST(setrlimit(resource, &limit));
}

/* Whatever started the tests may have left signals ignored or blocked. */
static void reset_process(void)
{
	sigset_t none;
	sigemptyset(&none);
	MUST(sigprocmask(SIG_SETMASK, &none, NULL));
	for (int number = 1; number <= SIGSYS; number++)
		signal(number, SIG_DFL);
	umask(022);
	lower_limit(RLIMIT_CORE, 0);
	lower_limit(RLIMIT_CPU, (rlim_t)MAX_CPU_SECONDS * SLOWNESS);
	lower_limit(RLIMIT_FSIZE, MAX_FILE_BYTES);
}

int main(int argc, char **argv)
{
	if (argc != 2 || argv[0][0] != '/') {
		fprintf(stderr, "usage: /ABSOLUTE/PATH/conformance --list | CASE\n");
		return 2;
	}
	if (strcmp(argv[1], "--list") == 0) {
		for (size_t i = 0; i < case_count; i++)
			puts(cases[i].name);
		return 0;
	}
	for (size_t i = 0; i < case_count; i++) {
		if (strcmp(argv[1], cases[i].name) == 0) {
			program_path = argv[0];
			start_folder = getcwd(NULL, 0);
			MUST(start_folder ? 0 : -1);
			reset_process();
			cases[i].run();
			finish();
		}
	}
	fprintf(stderr, "no case is named %s\n", argv[1]);
	return 2;
}
