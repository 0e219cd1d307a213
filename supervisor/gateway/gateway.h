/* --secret, --allow-http and --deny-http: what the supervisor does for them. The gateway itself is in
 * helpers/. */
#pragma once

#include "supervisor/view/view.h"

/*
 * For a checked policy that needs it, as early as that is known, and before anything else is forked. It also
 * wipes the secrets from this process. Reports what fails.
 */
int gateway_start(const Trapbox__Policy *policy);
/* After the last sandbox, and before its reactor, has been destroyed. */
void gateway_stop(void);

/*
 * Once the view is mounted and the observer attached, for any sandbox of a tree. With a gateway, it installs
 * the view's policy, and adds the stand-ins and the CA to the view, which must outlive the sandbox. Reports
 * what fails.
 */
int gateway_attach(struct sandbox *sandbox, struct view *view, struct store *scratch, bool is_long_lived);

/* Whether the policy needs one, and none has been started. */
bool gateway_is_needed_for(const Trapbox__Policy *policy);
/*
 * As gateway_attach(), for an outermost sandbox that is running and has no child. Takes over the socket of a
 * gateway that the door has started. `roots_fd` is a file with the host's roots.
 */
int gateway_attach_late(struct sandbox *sandbox, struct view *view, struct store *scratch, int socket,
			int roots_fd);

struct secret_value {
	const char *name;
	int fd; /* a memfd, which only the gateway reads */
};

/*
 * Replaces a running sandbox's secrets and HTTP rules with those of `policy`. A secret that it has keeps its
 * stand-in, and its value unless `values` has another. Later commands get the new stand-ins, and trust the
 * new hosts. Reports what fails, as when the tree was started without a gateway; the rules are then as they
 * were.
 */
int gateway_install(struct sandbox *sandbox, const Trapbox__Policy *policy, const struct secret_value *values,
		    size_t count);
/* Reports all that can be known to fail there, and changes nothing. An outermost sandbox need have no gateway
 * yet. */
int gateway_check(struct sandbox *sandbox, const Trapbox__Policy *policy, const struct secret_value *values,
		  size_t count);
/* Those of its connections, for the sandbox and its descendants, that the network's rules no longer allow. */
void gateway_cut_disallowed(struct sandbox *sandbox);
