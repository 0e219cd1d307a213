/* The verbs that make a long-lived sandbox, and then are its supervisor. */
#pragma once

/* What a sandbox from `start` would have said on stderr, in its folder. */
#define SANDBOX_LOG_NAME "log"

int command_serve(int argc, char **argv);
int command_start(int argc, char **argv);
