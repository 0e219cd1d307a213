/*
 * The state directory: where it is, and the folders of runs and of sandboxes in it.
 *
 * Whoever uses such a folder holds an exclusive flock on it, so one that is not locked has no live owner.
 * A sandbox is moved to runs/ to be removed, so sandboxes/ never holds half of one.
 */
#pragma once

#include "vfs/hiding/hide.h"

#define SANDBOX_NAME_MAX 64
#define CONTROL_SOCKET_NAME "control"
#define CHARTERS_FOLDER "charters"

struct state_directory {
	char *path; /* has no link in it */
	int fd, runs_fd, sandboxes_fd;
};

/* Makes it if need be. Reports what fails. */
int state_directory_open(struct state_directory *directory);
void state_directory_close(struct state_directory *directory);
#define AUTO_STATE_DIRECTORY CLEANUP(state_directory_close)
int state_directory_hide(const struct state_directory *directory, struct hide_rules *hidden);

/* Gives a locked descriptor of a new folder in runs/. Reports what fails. */
int run_folder_make(const struct state_directory *directory, char **name);
/* Removes what killed runs have left. */
void run_folders_sweep(const struct state_directory *directory);
/* The same, however many live runs it has to look at. */
void run_folders_sweep_all(const struct state_directory *directory);

char *run_folder_path(const struct state_directory *directory, const char *name);

bool state_name_is_valid(const char *name);
/* These two report a name that is not valid. `kind` is what it is to name. */
int state_name_check(const char *name, const char *kind);
int sandbox_name_check(const char *name);
char *sandbox_folder_path(const struct state_directory *directory, const char *name);
/* Gives a locked descriptor, ENOENT, or EWOULDBLOCK for a sandbox that is in use. Waits for an apply that has
 * outlived the supervisor. */
int sandbox_folder_lock(const struct state_directory *directory, const char *name);
/* Gives a descriptor with that flock. A shared one is held by each apply of a running sandbox. */
int apply_lock(int sandbox_fd, int operation);
bool sandbox_folder_is_in_use(int sandbox_fd);
/* Puts an error from opening or locking a sandbox into words, and returns it. */
int sandbox_folder_report(int err, const char *name);
/* Keeps some disk set aside in a sandbox's folder, and gives it up when that is all there is to free more
 * with. */
void sandbox_folder_tend_reserve(int sandbox_fd);
/* The caller holds its lock. */
int sandbox_folder_remove(const struct state_directory *directory, const char *name);

int charters_folder_open(const struct state_directory *directory, bool makes_it);
char *charter_file_name(const char *name);
void charter_remove(const struct state_directory *directory, const char *name);
