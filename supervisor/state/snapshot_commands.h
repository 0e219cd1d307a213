/* The verbs for snapshots. `argv[0]` is the verb. Each returns trapbox's exit status. */
#pragma once

#include "supervisor/state/directory.h"

int command_snapshot(int argc, char **argv);
int command_snapshots(int argc, char **argv);
int command_restore(int argc, char **argv);
/* For `rm NAME:TAG`. Reports what fails. */
int snapshot_remove_named(const char *name_and_tag);
