/* The door's apply. What is asked comes from the client's own bytes, never from the supervisor. */
#include "base/message.h"
#include "supervisor/door/parts.h"
#include "supervisor/hold/orders.h"
#include "supervisor/state/review.h"

static int read_request(const Trapbox__Apply *asked, const struct hide_rules *hidden, const char *workspace,
			struct apply_request *request)
{
	*request = (struct apply_request){.all = asked->all, .overwrite = asked->overwrite};
	if (strings_of_bytes(&request->excluded, asked->exclude, asked->n_exclude))
		return report_error("a glob has a NUL in it");
	return review_add_sent_paths(&request->paths, hidden, asked->paths, asked->n_paths, workspace)
		       ?: review_add_sent_paths(&request->allowed_risks, hidden, asked->allow_risky,
						asked->n_allow_risky, workspace);
}

/* With nothing asked, only tidies up. */
static int apply(struct door *door, int fd, const Trapbox__Apply *asked, struct apply_result *result)
{
	const bool is_kept = door->charter_fd < 0;
	AUTO_REVIEW struct review review;
	CLEANUP(apply_request_free) struct apply_request request = {0};
	int err = is_kept ? review_open(&review, door->name, (struct review_options){.mode = STORE_UNREAD})
			  : review_open_run(&review, door->name, door->charter_fd);
	err = err ?: asked ? read_request(asked, review.vfs.hidden, door->workspace, &request) : 0;
	if (err)
		return err;
	struct strings *own_secrets = &review.charter.own_secrets.paths;
	if (!is_kept)
		*own_secrets = door->own_secrets;
	err = hold_apply(fd, &review, asked ? &request : NULL, result);
	if (!is_kept) {
		door->own_secrets = *own_secrets;
		*own_secrets = (struct strings){0};
	}
	if (!err && asked)
		report_applied(result, request.all);
	return err;
}

static int apply_if_asked(struct door *door, struct passage *passage, int fd, struct apply_result *result)
{
	AUTO_MESSAGE Trapbox__Request *request = passage_take_request(passage, TRAPBOX__REQUEST__BODY_APPLY);
	if (request && !passage->may_apply)
		return report_errno(
			EPERM, "a client with more seccomp filters than the sandbox was started with must "
			       "run trapbox apply, and cannot send the request");
	if (request)
		return apply(door, fd, request->apply, result);
	if (passage || !door->holds)
		return report_errno(EPERM, "no client has asked for an apply");
	door->holds--;
	return apply(door, fd, NULL, result);
}

void door_apply(struct door *door, struct passage *passage, int fd)
{
	struct apply_result result = {0};
	AUTO_STRINGS struct strings said = {0};
	MESSAGES_TO(&said);
	const int err = apply_if_asked(door, passage, fd, &result);
	hold_release(fd, err, &result, &said);
}
