#include "emulation/ipc/messages.h"

#include "emulation/core/memory.h"

/* Even where the sandbox's memory is not limited. */
#define MAX_HELD_BYTES (64 << 20)

int message_add(const struct call *call, struct message_list *list, struct queued_message *next, long rank,
		uint64_t text, size_t size)
{
	struct messages *all = messages_of(list->sandbox);
	if (all->held_bytes > MAX_HELD_BYTES)
		return -ENOMEM;
	struct queued_message *message = xalloc(sizeof(*message) + size);
	*message = (struct queued_message){.rank = rank, .size = size};
	int err = size ? guest_read(call, text, message->text, size) : 0;
	if (err) {
		free(message);
		return err;
	}
	DL_PREPEND_ELEM(list->first, next, message);
	list->count++;
	list->bytes += size;
	all->held_bytes += sizeof(*message) + size;
	all->changes++;
	return 0;
}

void message_remove(struct message_list *list, struct queued_message *message)
{
	struct messages *all = messages_of(list->sandbox);
	DL_DELETE(list->first, message);
	list->count--;
	list->bytes -= message->size;
	all->held_bytes -= sizeof(*message) + message->size;
	all->changes++;
	free(message);
}

void message_list_clear(struct message_list *list)
{
	while (list->first)
		message_remove(list, list->first); // NOLINT(clang-analyzer-unix.Malloc)
}

struct message_wait {
	struct parked parked;
	call_handler *attempt;
};

static struct verdict retry(struct parked *parked)
{
	return CONTAINER_OF(parked, struct message_wait, parked)->attempt(&parked->call);
}

static void release(struct parked *parked)
{
	free(CONTAINER_OF(parked, struct message_wait, parked));
}

void messages_wake(struct sandbox *sandbox)
{
	uint64_t before;
	do {
		before = messages_of(sandbox)->changes;
		parked_retry_now(sandbox, retry);
	} while (messages_of(sandbox)->changes != before);
}

struct verdict messages_try(struct call *call, call_handler *attempt, bool never_restarts)
{
	const struct verdict verdict = attempt(call);
	if (verdict.kind != VERDICT_PARKED) {
		if (verdict.value >= 0)
			messages_wake(sandbox_of(call));
		return verdict;
	}
	struct message_wait *wait = NEW(struct message_wait);
	*wait = (struct message_wait){{.retry = retry, .release = release, .never_restarts = never_restarts},
				      attempt};
	return call_park(call, &wait->parked);
}
