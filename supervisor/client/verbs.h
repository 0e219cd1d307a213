/* The verbs that are clients of a running sandbox. `argv[0]` is the verb; each returns the exit status. */
#pragma once

int command_exec(int argc, char **argv);
int command_stop(int argc, char **argv);
int command_cp(int argc, char **argv);
int command_update(int argc, char **argv);
int command_pause(int argc, char **argv);
int command_resume(int argc, char **argv);
int command_ps(int argc, char **argv);
int command_kill(int argc, char **argv);
int command_attach(int argc, char **argv);
