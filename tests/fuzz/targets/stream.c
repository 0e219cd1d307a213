/* The input is what a guest sends on a connection: a TLS hello or HTTP requests. */
#include "emulation/net/outside/inspect.h"
#include "tests/fuzz/fuzz.h"

struct watcher {
	struct inspector inspector;
	struct buffer hosts;
	bool has_refused;
};

static bool allows(struct inspector *inspector, const char *host)
{
	struct watcher *watcher = CONTAINER_OF(inspector, struct watcher, inspector);
	buffer_add(&watcher->hosts, host, strlen(host) + 1);
	watcher->has_refused |= starts_with(host, "bad");
	return !starts_with(host, "bad");
}

/* Gives the hosts that were asked about, and then the outcome. */
static struct buffer inspect_in_pieces(const uint8_t *data, size_t size, size_t piece)
{
	struct watcher watcher = {.inspector = {.allows = allows}};
	enum inspection outcome = INSPECT_MORE;
	for (size_t at = 0; at < size && outcome == INSPECT_MORE; at += piece)
		outcome = inspect(&watcher.inspector, data + at, MIN(piece, size - at));
	inspector_clear(&watcher.inspector);
	REQUIRE(!watcher.has_refused || outcome == INSPECT_REFUSE);
	buffer_add(&watcher.hosts, &outcome, sizeof(outcome));
	return watcher.hosts;
}

/* The guest chooses where its stream is cut, so that must make no difference. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUFFER struct buffer whole = inspect_in_pieces(data, size, size),
				  cut = inspect_in_pieces(data, size, 1 + size % 7);
	REQUIRE(whole.length == cut.length && memcmp(whole.data, cut.data, cut.length) == 0);
	return 0;
}
