/*
 * The requests that open a call. A handler either returns a negative errno, and what it has reported becomes
 * the Error's message; or finishes the call; or sets its `kind` and leaves it open. ESTALE runs it again.
 */
#pragma once

#include "supervisor/control/calls.h"

typedef int request_handler(struct control_call *call, const Trapbox__Request *request);

/* server.c */
request_handler handle_hello, handle_status, handle_stop;
/* watch.c */
request_handler handle_watch;
void watches_hear(struct control_server *server, const struct event *event, uint64_t command);
/* commands.c */
request_handler handle_exec;
void commands_hear(struct control_server *server, const struct event *event, const struct job *job);
/* transfers.c */
request_handler handle_read_file, handle_write_file, handle_list;
/* files.c */
request_handler handle_stat, handle_make_folder, handle_remove, handle_rename, handle_make_link,
	handle_set_attributes;
/* changes.c */
request_handler handle_diff, handle_apply, handle_hold, handle_revert;
/* snapshots.c */
request_handler handle_snapshot, handle_restore, handle_list_snapshots, handle_remove_snapshot;
/* supervisor/update/request.c */
request_handler handle_update;
/* detached/pausing.c */
request_handler handle_pause, handle_resume;
/* processes/background.c */
request_handler handle_background, handle_attach;
/* When the sandbox has ended, and before the other calls are. */
void backgrounds_end(struct control_server *server);
/* processes/inventory.c */
request_handler handle_list_commands, handle_kill;
/* folders/folder_watch.c */
request_handler handle_watch_folder;
/* After files have changed with no event for each. */
void folder_watches_start_afresh(struct control_server *server);
/* folders/copy_request.c */
request_handler handle_copy;
