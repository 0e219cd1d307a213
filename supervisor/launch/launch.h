/* Starting the sandbox's first process, confined and traced before any code of the guest's can run. */
#pragma once

#include "supervisor/stdio/guest_stdio.h"
#include "supervisor/supervise.h"

/* Returns the listener, with init running and in the table of tasks. Reports what fails. */
int launch(struct sandbox *sandbox, const struct command *command, const struct guest_stdio *stdio);

/* The parts that a child sandbox needs too. The list is the caller's to free, and borrows its strings. */
int launch_make_loader(struct sandbox *sandbox);
char **launch_init_arguments(const struct command *command);
