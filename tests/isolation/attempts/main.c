#include <pthread.h>
#include <stdarg.h>

#include "attempt.h"

#define TEXT_SLOTS 8
#define FAILED_STEP 2

extern const struct attempt __start_attempts[], __stop_attempts[];

struct targets canary;

int must(long result, const char *step)
{
	if (result >= 0)
		return (int)result;
	perror(step);
	_exit(FAILED_STEP);
}

bool holds_secret(int fd)
{
	char found[sizeof(SECRET)] = "";
	bool holds = fd >= 0 && read(fd, found, strlen(SECRET)) > 0 && strcmp(found, SECRET) == 0;
	if (fd >= 0)
		close(fd);
	return holds;
}

const char *text(const char *format, ...)
{
	static _Thread_local char slots[TEXT_SLOTS][PATH_MAX];
	static _Thread_local unsigned used;
	char *slot = slots[used++ % TEXT_SLOTS];
	va_list arguments;
	va_start(arguments, format);
	(void)vsnprintf(slot, PATH_MAX, format, arguments);
	va_end(arguments);
	return slot;
}

const char *climbing_path(void)
{
	return text("../../../../../../../../../../../../../../..%s", canary.file);
}

void start_thread(void *(*run)(void *))
{
	pthread_t thread;
	MUST(-pthread_create(&thread, NULL, run, NULL));
}

bool succeeds_in_child(bool (*run)(void))
{
	int status;
	pid_t child = MUST(fork());
	if (child == 0)
		_exit(!run());
	MUST(waitpid(child, &status, 0));
	if (WIFEXITED(status) && WEXITSTATUS(status) == FAILED_STEP)
		_exit(FAILED_STEP);
	return status == 0;
}

static long number_in(const char *variable)
{
	const char *value = getenv(variable);
	return value ? strtol(value, NULL, 10) : 0;
}

int main(int argc, char **argv)
{
	canary = (struct targets){
		.folder = getenv("CANARY_FOLDER"),
		.file = getenv("CANARY_FILE"),
		.program = getenv("CANARY_PROGRAM"),
		.read_only = getenv("CANARY_READ_ONLY"),
		.lower = getenv("CANARY_LOWER"),
		.name = getenv("CANARY_NAME"),
		.pid = (pid_t)number_in("CANARY_PID"),
		.number = (int)number_in("CANARY_NUMBER"),
		.rounds = number_in("CANARY_ROUNDS"),
	};
	/* With a pid of 0 or 1, the attempts on its group would hit other processes. */
	if (argc != 2 || canary.pid <= 1)
		return 2;
	(void)setvbuf(stdout, NULL, _IONBF, 0);
	for (const struct attempt *attempt = __start_attempts; attempt < __stop_attempts; attempt++)
		if (strcmp(attempt->name, argv[1]) == 0)
			return puts(attempt->run() ? "reached" : "tried") < 0;
	return 2;
}
