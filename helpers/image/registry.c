/* A registry as a source. trapbox-fetch does the talking. */
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/fetching.h"
#include "base/helper.h"
#include "base/message.h"
#include "base/outcome.h"
#include "helpers/image/source.h"

struct registry {
	struct source source;
	pid_t fetcher;
	int socket;
};

static int fetch(const struct registry *registry, struct fetch_request request, int out)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC))
		return report_errno(errno, "pipe");
	AUTO_CLOSE int outcome = ends[0];
	send_fds(registry->socket, (struct iovec){&request, sizeof(request)}, (int[]){out, ends[1]}, 2);
	close(ends[1]);
	return outcome_hear(outcome, "talks to the registry");
}

static int copy(struct source *source, const struct blob *blob, bool is_manifest, int out)
{
	struct fetch_request request = {blob->size, is_manifest, DIGEST_PREFIX};
	memcpy(request.reference + strlen(DIGEST_PREFIX), blob->digest.hex, sizeof(blob->digest.hex));
	return fetch(CONTAINER_OF(source, struct registry, source), request, out);
}

static void close_registry(struct source *source)
{
	struct registry *registry = CONTAINER_OF(source, struct registry, source);
	close_fd(&registry->socket);
	end_child(&registry->fetcher);
	free(registry);
}

static int start_fetcher(struct registry *registry, const struct image_cache *cache,
			 const struct image_reference *reference)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return or_errno(-1);
	AUTO_CLOSE int theirs = ends[1];
	registry->socket = ends[0];
	registry->fetcher = fork_mortal("trapbox-fetch");
	if (registry->fetcher)
		return MIN(registry->fetcher, 0);
	messages_divert(NULL);
	dup2(theirs, STDIN_FILENO);
	closefrom(STDERR_FILENO + 1);
	report_errno(cache->tools.run_fetcher(
			     (char *[]){"trapbox-fetch", reference->place, reference->repository, NULL}),
		     "cannot run trapbox-fetch from memory");
	_exit(EXIT_TRAPBOX_ERROR);
}

int registry_open(struct source **source, const struct image_cache *cache,
		  const struct image_reference *reference)
{
	struct registry *registry = NEW(struct registry);
	*registry = (struct registry){{copy, .close = close_registry}, .socket = -1};
	*source = &registry->source;
	AUTO_CLOSE int file =
		start_fetcher(registry, cache, reference) ?: or_errno(memfd_create("manifest", MFD_CLOEXEC));
	if (file < 0)
		return report_errno(file, "cannot start the process that talks to the registry");
	struct fetch_request request = {MAX_MANIFEST_BYTES, true, ""};
	const char *wanted = reference->digest.hex;
	(void)snprintf(request.reference, sizeof(request.reference), "%s%s", *wanted ? DIGEST_PREFIX : "",
		       *wanted ? wanted : reference->tag);
	struct buffer *first = &registry->source.first;
	int err = fetch(registry, request, file);
	if (!err && (err = read_to_end(file, first, MAX_MANIFEST_BYTES)))
		return report_errno(err, "%s: its manifest", reference->name);
	if (!err && *wanted && !streq(digest_of(buffer_text(first), first->length).hex, wanted))
		return report_error(
			"%s: the registry has sent a manifest with another digest than " DIGEST_PREFIX "%s",
			reference->name, wanted);
	return err;
}
