/* The broker's own judgement of a change to the host's files. It goes by where the kernel says that a
 * descriptor leads. */
#pragma once

#include "helpers/broker/server.h"

/* Checks a request that names a file, and carries it out. */
int broker_change_files(const struct broker_policy *policy, const struct broker_job *job);
bool broker_is_below(int fd, const char *folder);
