#include "supervisor/door/door.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "supervisor/door/parts.h"
#include "supervisor/gateway/secrets.h"
#include "supervisor/policy/change.h"
#include "supervisor/state/labels.h"

enum {
	SUPERVISOR,
	LISTENER,
	OWN_FDS
};

/* In the supervisor, until the broker has it. */
static int rule_mail = -1;

static struct passage *find_passage(const struct door *door, uint32_t client)
{
	struct passage *passage;
	DL_SEARCH_SCALAR(door->passages, passage, client, client);
	return passage;
}

static int set_up(struct door *door, struct door_note *note)
{
	if (note->kind == NOTE_OWNER && note->fd_count >= 2)
		return passage_open_for_owner(door, note);
	if (note->kind == NOTE_POLICY)
		return door_learn_policy(door, note);
	if (note->kind == NOTE_OWNER || note->fd_count != 1 || note->texts.count != 3)
		return -EPROTO;
	char **texts = note->texts.items;
	door->name = xstrdup(texts[1]);
	door->workspace = *texts[2] ? xstrdup(texts[2]) : NULL;
	*(note->kind == NOTE_KEPT_SANDBOX ? &door->listener : &door->charter_fd) = take_fd(&note->fds[0]);
	door->may_accept = true;
	/* We have left the folder from which the user's own may count. */
	return or_errno(setenv("TRAPBOX_STATE", texts[0], 1));
}

static int take_note(struct door *door)
{
	AUTO_NOTE struct door_note note;
	int err = note_receive(door->socket, &note);
	if (err || !door->name)
		return err ?: set_up(door, &note);
	struct passage *passage = find_passage(door, note.client);
	if (note.kind == NOTE_REQUEST_ENDED && passage)
		passage_resume(door, passage);
	if (note.kind == NOTE_COPYING && note.fd_count >= 2)
		door_copy(door, passage, &note);
	if ((note.kind != NOTE_HELD && note.kind != NOTE_UPDATING) || note.fd_count != 1)
		return 0;
	(note.kind == NOTE_HELD ? door_apply : door_update)(door, passage, note.fds[0]);
	/* No bytes could move meanwhile. */
	DL_FOREACH(door->passages, passage)
		passage->give_up_ms = 0;
	return 0;
}

static void remove_if_spent(const char *name)
{
	AUTO_STATE_DIRECTORY struct state_directory directory;
	if (state_directory_open(&directory) == 0)
		sandbox_remove_if_spent(&directory, name);
}

/* The last responses are still passed on. */
static void begin_closing(struct door *door)
{
	const bool is_kept = door->listener >= 0;
	door_stop_admitting(door);
	if (is_kept)
		remove_if_spent(door->name);
	close_fd(&door->socket);
	struct passage *passage;
	DL_FOREACH(door->passages, passage)
		passage_end_requests(passage);
}

static int time_to_wait(const struct door *door)
{
	uint64_t due_ms = door->next_admission_ms ?: UINT64_MAX;
	const struct passage *passage;
	DL_FOREACH(door->passages, passage)
		due_ms = MIN(due_ms, passage->give_up_ms ?: UINT64_MAX);
	if (due_ms == UINT64_MAX)
		return -1;
	const uint64_t now_ms = monotonic_ms();
	return due_ms > now_ms ? (int)(due_ms - now_ms) : 0;
}

/* Returns whether the next turn may wait. After a note, a passage may have ended or need a new deadline. */
static bool take_turn(struct door *door, bool may_wait)
{
	struct passage *passage, *next;
	size_t count;
	DL_COUNT(door->passages, passage, count);
	AUTO_FREE struct pollfd *fds = xresize(NULL, OWN_FDS + count * PASSAGE_FDS, sizeof(*fds));
	fds[SUPERVISOR] = (struct pollfd){door->socket, POLLIN, 0};
	fds[LISTENER] = (struct pollfd){door->may_accept ? door->listener : -1, POLLIN, 0};
	struct pollfd *own = fds + OWN_FDS;
	for (passage = door->passages; passage; passage = passage->next, own += PASSAGE_FDS)
		passage_prepare(passage, own);
	if (poll(fds, own - fds, may_wait ? time_to_wait(door) : 0) < 0 && errno != EINTR)
		_exit(EXIT_TRAPBOX_ERROR);
	own = fds + OWN_FDS;
	DL_FOREACH_SAFE(door->passages, passage, next) {
		passage_move(door, passage, own);
		own += PASSAGE_FDS;
	}
	if (fds[LISTENER].revents || (door->next_admission_ms && monotonic_ms() >= door->next_admission_ms))
		door_admit(door, fds[LISTENER].revents);
	if (fds[SUPERVISOR].revents && take_note(door))
		begin_closing(door);
	return !fds[SUPERVISOR].revents;
}

static void keep_door(int socket)
{
	secrets_wipe_unknown();
	/* Else a client's socket could get the number of stderr. */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (open("/dev/null", O_RDWR) != fd)
			return;
	if (chdir("/"))
		return;
	raise_descriptor_limit();
	struct door door = {socket, .charter_fd = -1, .rule_sender = -1, .rule_receiver = -1, .listener = -1};
	for (bool may_wait = true; door.socket >= 0 || door.passages;)
		may_wait = take_turn(&door, may_wait);
}

int door_start(struct helper *door)
{
	return helper_start(door, "trapbox-door", keep_door);
}

/* Gives the door `*fd` and its end of a pipe, and puts the other end in `*fd`. */
static int put_pipe_in_place(int *fd, int door_end, struct door_note *note)
{
	int ends[2] = {-1, -1};
	int err = passage_pipe(ends, door_end, true);
	if (err)
		return err;
	note->fds[note->fd_count++] = *fd;
	note->fds[note->fd_count++] = ends[door_end];
	*fd = ends[!door_end];
	return 0;
}

int door_take_owner(const struct helper *door, int *in_fd, int *out_fd)
{
	AUTO_NOTE struct door_note note = {.kind = NOTE_OWNER};
	const bool is_one_stream = fds_share_file(*in_fd, *out_fd);
	return put_pipe_in_place(in_fd, 1, &note)
	    ?: (is_one_stream ? put_pipe_in_place(out_fd, 0, &note) : 0)
	    ?: note_send(door->socket, &note, NULL);
}

int door_tell_policy(int door_fd, const Trapbox__Policy *policy, bool has_dialer)
{
	AUTO_POLICY Trapbox__Policy *part = policy_changeable_part(policy);
	AUTO_BUFFER struct buffer bytes = {0};
	message_pack(&bytes, &part->base);
	AUTO_CLOSE int file = open_text_file("policy", buffer_text(&bytes), bytes.length), sender = -1;
	const int err = file < 0     ? file
			: has_dialer ? one_way_socket(&sender, &rule_mail, &(struct file_id){0})
				     : 0;
	return err
		       ?: note_send(door_fd,
				    &(struct door_note){NOTE_POLICY, .fds = {file, sender, rule_mail},
							.fd_count = has_dialer ? 3 : 1},
				    NULL);
}

int door_take_rule_mail(void)
{
	return take_fd(&rule_mail);
}

bool door_has_gone(const struct helper *door)
{
	return poll(&(struct pollfd){door->socket, POLLRDHUP, 0}, 1, 0) > 0;
}

void door_close(const struct helper *door)
{
	shutdown(door->socket, SHUT_WR);
	while (poll(&(struct pollfd){door->socket, POLLRDHUP, 0}, 1, -1) < 0 && errno == EINTR)
		;
}
