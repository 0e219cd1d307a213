#include "supervisor/cells/cell.h"

#include <stdio.h>

#include "base/clock.h"
#include "emulation/limits/limits.h"
#include "emulation/process/pause.h"

#define FIRST_STEP_MS 1000
#define LATER_STEP_MS 250
#define LATER_STEPS 8
/* Output that was on its way when the limit was passed is read and dropped, but only so much of it. */
#define OUTPUT_SLACK_BYTES (64 << 20)
#define LAST_WORDS_BYTES 2000
/* Holds any packet. */
#define LOOK_AHEAD_BYTES (2 * MAX_PAYLOAD_BYTES)

static struct sandbox *sandbox_of_cell(const struct cell *cell)
{
	return cell->interpreter->link.server->sandbox;
}

void cell_kill(struct cell *cell, const char *reason)
{
	cell->stopped_by = cell->stopped_by ?: reason;
	timer_disarm(sandbox_of_cell(cell)->reactor, &cell->next_step);
	interpreter_kill(cell->interpreter);
}

/* Python in os.system, and bash, take no interrupt while a child runs. So more follow once those have gone.
 */
static void take_step(struct cell *cell)
{
	/* What is left of the code would be read as the next request. */
	if (cell->steps_taken > LATER_STEPS || cell->more_bytes) {
		cell_kill(cell, NULL);
		return;
	}
	if (cell->steps_taken)
		interpreter_kill_children(cell->interpreter);
	interpreter_interrupt(cell->interpreter);
	timer_arm(sandbox_of_cell(cell)->reactor, &cell->next_step,
		  cell->steps_taken++ ? LATER_STEP_MS : FIRST_STEP_MS);
}

void cell_stop(struct cell *cell, const char *reason)
{
	if (cell->stopped_by || cell->awaits_progress)
		return;
	cell->stopped_by = reason;
	timer_disarm(sandbox_of_cell(cell)->reactor, &cell->next_step);
	take_step(cell);
}

static void on_step(struct timer *timer)
{
	struct cell *cell = CONTAINER_OF(timer, struct cell, next_step);
	/* It could not take an interrupt, and would be killed for that. */
	if (sandbox_is_paused(sandbox_of_cell(cell))) {
		timer_arm(sandbox_of_cell(cell)->reactor, timer, LATER_STEP_MS);
		return;
	}
	cell->stopped_by = cell->stopped_by ?: "timeout";
	take_step(cell);
	/* It may have been waiting for a slow client, which a stopped cell does not. */
	interpreter_wake_owner(cell->interpreter);
}

void cell_begin(struct cell *cell, struct interpreter *interpreter)
{
	cell->interpreter = interpreter;
	cell->began_ms = monotonic_ms();
	cell->max_output = limits_of(sandbox_of_cell(cell))->values[LIMIT_OUTPUT] ?: UINT64_MAX;
	cell->reply.truncated = interpreter->has_dropped_output;
	interpreter->has_dropped_output = false;
	/* It need only be what no cell prints by chance. */
	snprintf(cell->marker, sizeof(cell->marker), "%ctrapbox-%016lx", MARKER_START, monotonic_ns());
	buffer_printf(&interpreter->unsent, "%lu %s\n", cell->code.length + cell->more_bytes,
		      cell->marker + 1);
	buffer_add(&interpreter->unsent, buffer_text(&cell->code), cell->code.length);
	buffer_free(&cell->code);
	interpreter_send(interpreter);
	cell->next_step.fire = on_step;
	if (cell->timeout_ms)
		timer_arm(sandbox_of_cell(cell)->reactor, &cell->next_step, cell->timeout_ms);
}

static void send_more_code(struct cell *cell)
{
	if (!cell->more_bytes || !cell->call || cell->interpreter->unsent.length)
		return;
	const ProtobufCBinaryData input = call_input(cell->call);
	const size_t size = MIN(input.len, cell->more_bytes);
	buffer_add(&cell->interpreter->unsent, input.data, size);
	cell->more_bytes -= size;
	call_use_input(cell->call, size);
	interpreter_send(cell->interpreter);
}

/* A slow client holds a cell up, but must not make one that is being stopped run out of time to do so. */
static bool waits_for_client(const struct cell *cell)
{
	return cell->call && !cell->stopped_by && !sandbox_of_cell(cell)->ended;
}

static void keep_last_words(struct cell *cell, const char *data, size_t size)
{
	buffer_add(&cell->last_words, data, size);
	if (cell->last_words.length > LAST_WORDS_BYTES)
		buffer_drop_front(&cell->last_words, cell->last_words.length - LAST_WORDS_BYTES);
}

/* Gives how much it has dealt with. */
static size_t take_printed(struct cell *cell, Trapbox__Output__Stream stream, const char *data, size_t size)
{
	const size_t room = cell->call ? call_room(cell->call) : 0;
	if (room || waits_for_client(cell))
		size = MIN(size, room);
	const size_t allowed = MIN(size, cell->max_output - MIN(cell->printed, cell->max_output));
	cell->printed += size;
	if (room && allowed)
		call_send_output(cell->call, stream, data, allowed);
	else if (!cell->call && stream == TRAPBOX__OUTPUT__STREAM__STDERR)
		keep_last_words(cell, data, size);
	cell->reply.truncated |= (room ? allowed : 0) < size;
	if (allowed < size && cell->printed - cell->max_output > OUTPUT_SLACK_BYTES)
		cell_kill(cell, "output");
	else if (allowed < size)
		cell_stop(cell, "output");
	return size;
}

static void reject(struct cell *cell, const char *fault)
{
	cell->fault = fault;
	cell_kill(cell, "crashed");
}

/* False if it has to wait for the client. */
static bool take_packet(struct cell *cell, Trapbox__Output__Stream stream, const struct piece *packet)
{
	const bool has_room = cell->call && !connection_is_full(cell->call->connection);
	if (!has_room && waits_for_client(cell))
		return false;
	const char *fault = NULL;
	if (packet->kind == PACKET_END)
		cell->stream_has_ended[stream] = true;
	else
		fault = reply_take(&cell->reply, has_room ? cell->call : NULL, packet);
	if (fault)
		reject(cell, fault);
	return true;
}

/* Gives how much it has dealt with, which is 0 if it has to wait for either side. */
static size_t take_piece(struct cell *cell, Trapbox__Output__Stream stream, const char *bytes, size_t size)
{
	if (cell->fault)
		return size;
	const size_t seen =
		waits_for_client(cell) ? MIN(size, call_room(cell->call) + LOOK_AHEAD_BYTES) : size;
	const struct piece piece = piece_at(bytes, seen, cell->marker);
	switch (piece.is) {
	case PIECE_PRINTED:
		return take_printed(cell, stream, piece.data, piece.size);
	case PIECE_PACKET:
		return take_packet(cell, stream, &piece) ? piece.data + piece.size - bytes : 0;
	case PIECE_MALFORMED:
		reject(cell, "it sent a malformed packet");
		return size;
	default:
		return cell->interpreter->end ? take_printed(cell, stream, bytes, size) : 0;
	}
}

static bool has_answered(const struct cell *cell)
{
	return cell->stream_has_ended[0] && cell->stream_has_ended[1];
}

/* What follows the end of the cell is left for the next one. */
static void take_stream(struct cell *cell, Trapbox__Output__Stream stream)
{
	struct buffer *unread = &cell->interpreter->unread[stream];
	size_t used = 0;
	for (size_t step = 1; step && used < unread->length && !has_answered(cell); used += step)
		step = take_piece(cell, stream, unread->data + used, unread->length - used);
	if (used)
		buffer_drop_front(unread, used);
}

bool cell_pump(struct cell *cell)
{
	struct interpreter *interpreter = cell->interpreter;
	send_more_code(cell);
	take_stream(cell, TRAPBOX__OUTPUT__STREAM__STDERR);
	take_stream(cell, TRAPBOX__OUTPUT__STREAM__STDOUT);
	const bool has_unread =
		!has_answered(cell) && (interpreter->unread[0].length || interpreter->unread[1].length);
	if (has_unread && waits_for_client(cell) && !call_room(cell->call))
		call_await_room(cell->call);
	if (interpreter->end)
		return !has_unread;
	interpreter_read_on(interpreter);
	if (interpreter->is_killed || !has_answered(cell))
		return false;
	if (cell->more_bytes) {
		reject(cell, "it answered before it had the code");
		return false;
	}
	if (!cell->awaits_progress) {
		cell->awaits_progress = true;
		timer_disarm(sandbox_of_cell(cell)->reactor, &cell->next_step);
		if (cell->stopped_by)
			interpreter_kill_children(interpreter);
		interpreter_ask_progress(interpreter);
	}
	return interpreter->progress;
}

void cell_free(struct cell *cell)
{
	if (cell->interpreter) {
		timer_disarm(sandbox_of_cell(cell)->reactor, &cell->next_step);
		if (cell->interpreter->progress)
			cell->interpreter->cpu_ms = cell->interpreter->progress->progress->usage->cpu_ms;
		AUTO_MESSAGE Trapbox__Response *progress = TAKE(cell->interpreter->progress);
	}
	buffer_free(&cell->code);
	buffer_free(&cell->last_words);
	reply_free(&cell->reply);
}
