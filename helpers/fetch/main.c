/* The program that has OpenSSL in it. base/fetching.h and base/gateway.h say how it is used. */
#include <netdb.h>
#include <signal.h>

#include "base/gateway.h"
#include "base/helper.h"
#include "base/message.h"
#include "base/outcome.h"
#include "helpers/fetch/distribution.h"
#include "helpers/gateway/server.h"

extern const char gateway_filter[], gateway_filter_end[];

/* The libraries have uses for these that are never wanted here, and a static libc would warn of each. */
// clang-format off
#define REFUSE(type, name, result) type __wrap_##name(void); type __wrap_##name(void) { return result; }
REFUSE(void *, dlopen, NULL)
REFUSE(void *, gethostbyname, NULL)
REFUSE(void *, getservbyname, NULL)
REFUSE(int, getservbyport_r, ENOENT)
REFUSE(int, getaddrinfo, EAI_FAIL)
// clang-format on

/* A manifest is fetched by this process, which so keeps the token for the others. */
static void serve(struct repository *repository, int err, const struct fetch_request *request,
		  const int fds[2], struct strings *said)
{
	const pid_t child = err || request->is_manifest ? -1 : fork_mortal("trapbox-fetch");
	if (child <= 0)
		outcome_tell(fds[1], err ?: repository_fetch(repository, request, fds[0]), said);
	if (!child)
		_exit(0);
	close(fds[0]);
	close(fds[1]);
	strings_free(said);
}

int main(int argc, char **argv)
{
	static struct repository repository;
	static struct strings said;
	struct fetch_request request;
	int fds[2], count = 2;
	(void)signal(SIGPIPE, SIG_IGN);
	if (argc == 1 && streq(argv[0], GATEWAY_PROGRAM))
		_exit(gateway_serve(STDIN_FILENO, gateway_filter, gateway_filter_end));
	if (argc != 3)
		return EXIT_TRAPBOX_ERROR;
	(void)signal(SIGCHLD, SIG_IGN);
	messages_divert(&said);
	const int err = repository_open(&repository, argv[1], argv[2]);
	while (receive_fds(STDIN_FILENO, (struct iovec){&request, sizeof(request)}, fds, &count) ==
		       sizeof(request) &&
	       count == 2)
		serve(&repository, err, &request, fds, &said);
	_exit(0);
}
