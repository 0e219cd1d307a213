/* Looks through the descriptor tables of a sandbox. They can change meanwhile, so a visit can miss one. */
#pragma once

#include "emulation/core/task.h"

/* A result other than 0 ends the visit, and is returned. */
typedef int descriptor_visitor(struct task *task, int fd, void *context);

/* One table for each process, unless its threads are known to have several. Fails if one cannot be listed. */
int visit_descriptors(struct sandbox *sandbox, descriptor_visitor *visit, void *context);
int visit_descriptors_of(struct process *process, descriptor_visitor *visit, void *context);
/* Slower, but also finds a table that close_range has split off unseen. */
int visit_descriptors_of_every_thread(struct sandbox *sandbox, descriptor_visitor *visit, void *context);
