/*
 * The door's copy. What is asked comes from the client's own bytes. A process of its own does what `trapbox
 * cp` would, as one more client of the supervisor, and trusts that no further.
 */
#include "base/detach.h"
#include "base/message.h"
#include "supervisor/client/copy.h"
#include "supervisor/door/parts.h"

static int copy(struct client *client, const Trapbox__Copy *asked, struct copy_terms *terms)
{
	AUTO_FREE char *guest_path = text_of_bytes(asked->path), *given = text_of_bytes(asked->host_path);
	AUTO_STRINGS struct strings risks = {0};
	if (!guest_path || !given || strings_of_bytes(&risks, asked->allow_risky, asked->n_allow_risky))
		return report_error("a path has a NUL in it");
	if (*given != '/')
		return report_error("%s: the host's path must be absolute", given);
	AUTO_FREE char *host_path = NULL;
	const int err = client_greet(client, *MESSAGE(Hello, hello, .is_brief = false))
				?: host_path_resolve(given, &client->write_through, false, &host_path);
	if (err)
		return err;
	*terms = (struct copy_terms){&risks, .max_bytes = asked->max_bytes, .mode = asked->mode};
	return asked->to_host ? copy_out(client, guest_path, host_path, terms)
			      : copy_in(client, host_path, guest_path, asked->mode, true);
}

static void answer(int outcome, int err, bool was_refused, const struct strings *said)
{
	AUTO_FREE char *message = lines_for_client(said);
	if (err)
		frame_write_error(outcome, 0, was_refused ? ERROR_KIND(REFUSED) : ERROR_KIND(FAILED), err,
				  message);
	else
		frame_write_response(outcome, 0,
				     RESPONSE(COPIED, copied, MESSAGE(Copied, copied, .message = message)));
}

static _Noreturn void become_copier(const char *name, const Trapbox__Copy *asked,
				    const struct door_note *note)
{
	const int connection = note->fds[0], outcome = note->fds[1],
		  descriptors = note->fd_count > 2 ? note->fds[2] : 0;
	int kept[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, connection, outcome, descriptors};
	close_all_but(kept, ARRAY_SIZE(kept) - !descriptors);
	struct strings said = {0};
	messages_divert(&said);
	struct copy_terms terms = {0};
	const int err = copy(&(struct client){.fd = connection, .name = name, .descriptors = descriptors},
			     asked, &terms);
	answer(outcome, err, terms.was_refused, &said);
	_exit(0);
}

void door_copy(struct door *door, struct passage *passage, const struct door_note *note)
{
	const int outcome = note->fds[1];
	AUTO_MESSAGE Trapbox__Request *request = passage_take_request(passage, TRAPBOX__REQUEST__BODY_COPY);
	if (!request || !passage->may_apply) {
		frame_write_error(outcome, 0, ERROR_KIND(FAILED), -EPERM,
				  "a client with more seccomp filters than the sandbox was started with must "
				  "run trapbox cp, and cannot send the request");
		return;
	}
	const int forked = fork_detached();
	if (forked == 0)
		become_copier(door->name, request->copy, note);
	if (forked < 0)
		frame_write_error(outcome, 0, ERROR_KIND(FAILED), forked, NULL);
}
