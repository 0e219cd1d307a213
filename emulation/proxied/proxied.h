/*
 * --io proxied: the guest holds no descriptor of a host file. It gets a memfd, one for each file, and its
 * reads and writes trap and run on the supervisor's reactor. The memfd stays empty until the file is mapped.
 *
 * A call that names no such file is continued. If another thread swaps a placeholder in meanwhile, the call
 * reaches only that memfd, with no more rights than the guest was given.
 */
#pragma once

#include "emulation/descriptors.h"

/* What /proc/PID/maps of the host shows for a placeholder, before the guest's path. */
#define PLACEHOLDER_PREFIX "proxied:"
/* An empty memfd that the guest's maps show as `node`. `flags` are those of memfd_create. */
int placeholder_create(const struct vfs_node *node, unsigned flags);

/* Turns the mode on, before the launch. Reports what fails. */
int proxy_start(struct sandbox *sandbox);
/* When no guest is left: writes back what they changed through mappings. Reports what fails. */
int proxy_finish(struct sandbox *sandbox);
/* The same while guests run, and without closing anything. */
int proxy_write_back(struct sandbox *sandbox);
/* Before the times of `node` are set, which a later write-back would undo. */
void proxy_write_back_node(struct sandbox *sandbox, const struct vfs_node *node);
void proxy_destroy(struct sandbox *sandbox);

/* Whether descriptors of this node are kept from the guest. */
bool proxy_applies(const struct sandbox *sandbox, const struct vfs_node *node);
/* Takes over `opened`, and gives the descriptor for the guest. */
int proxy_open(struct sandbox *sandbox, struct vfs_node *node, struct vfs_opened opened, int flags);
/* The same for a program. The placeholder is filled, so that it can be read here as well. */
int proxy_open_to_map(struct sandbox *sandbox, struct vfs_node *node, struct vfs_opened opened);
/* Takes over `opened`. Gives a description of the memfd on which guests' locks on that host file are. */
int proxy_open_locks(struct sandbox *sandbox, struct vfs_opened opened);
/* The record of a host file that is open only for reading, or NULL. */
struct guest_file *proxy_find_read_file(struct sandbox *sandbox, struct file_id host);
/* Takes over `opened`, and puts it behind such a record. Offsets and locks are the memfd's, and so stay. */
int proxy_exchange_file(struct guest_file *record, struct vfs_node *node, struct vfs_opened opened);
/* Whether a guest has that host file open for writing. */
bool proxy_has_writer(const struct sandbox *sandbox, struct file_id host);
/* False for a descriptor that is not proxied. */
bool proxy_find_offset(struct task *task, int fd, off_t *offset);
/* The descriptor is about to go through a socket, and must keep its offset. */
void proxy_note_sent(struct task *task, int fd, struct guest_file *file);
/* Before a call is served. True, with a verdict, if it has to be made again first; see output.c. */
bool proxy_guard_output(struct call *call, struct verdict *verdict);
/* Before each request: finishes with the files that the guest has closed. */
void proxy_tidy(struct sandbox *sandbox);
/* Descriptors may have been closed without a call of close: by an exit. */
void proxy_note_closes(struct sandbox *sandbox);
/* What guests have put in placeholders behind our back, which is their memory. */
uint64_t proxy_stray_bytes(const struct sandbox *sandbox);
/* Lets go of the contents of files that nobody has open. */
void proxy_drop_caches(struct sandbox *sandbox);
/* A file may have changed size by its path. */
void proxy_note_truncation(struct sandbox *sandbox);

#define PROXY_TRAP(name, rules) call_handler proxied_##name;
#define PROXY_TRACE(name) call_handler proxied_##name;
#include "emulation/proxied/syscalls.def"
#undef PROXY_TRAP
#undef PROXY_TRACE
