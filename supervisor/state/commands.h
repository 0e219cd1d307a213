/* The verbs that deal with kept sandboxes. `argv[0]` is the verb. Each returns trapbox's exit status. */
#pragma once

int command_diff(int argc, char **argv);
int command_revert(int argc, char **argv);
int command_apply(int argc, char **argv);
int command_ls(int argc, char **argv);
int command_rm(int argc, char **argv);
