/* A command that runs as another user than the sandbox's. */
#pragma once

#include "emulation/process/jobs.h"
#include "supervisor/control/calls.h"

/* `spelled` is USER[:GROUP]. Also sets HOME and USER. Reports what fails. */
int order_take_user(struct job_order *order, struct control_server *server, const char *spelled);
