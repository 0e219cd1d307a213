/* The folders of /proc that show sockets and IPC objects, for the tables in procfs.c. */
#pragma once

#include "emulation/procfs/tree.h"

// clang-format off
/* A file whose writer finds its first line in the entry. */
#define TABLE(called, writer, heading) {.name = (called), .mode = S_IFREG | 0444, .write = (writer), .text = (heading)}
// clang-format on

/* /proc/sys/net and /proc/sysvipc. */
extern const struct entry network_settings[], sysvipc_entries[];
