/* Starting the sandbox's first process, confined and traced before any code of the guest's can run. */
#pragma once

#include "supervisor/guest_stdio.h"
#include "supervisor/supervise.h"

/* Returns the listener, with init running and in the table of tasks. Reports what fails. */
int launch(struct sandbox *sandbox, const struct command *command, const struct guest_stdio *stdio);
