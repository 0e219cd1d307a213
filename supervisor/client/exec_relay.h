/* Joins our stdin, stdout, stderr and signals to one command in a running sandbox, until that ends. */
#pragma once

#include "supervisor/client/client.h"

/* Fills in the size of `exec->terminal`, if there is one. Returns the exit status; failures are reported. */
int exec_relay(struct client *client, Trapbox__Exec *exec, bool quiet);
