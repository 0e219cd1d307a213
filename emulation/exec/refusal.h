/* A program that cannot run here only sees a puzzling error. These put the cause among its sandbox's denials.
 */
#pragma once

#include "emulation/core/task.h"
#include "emulation/exec/elf.h"

/* Gives `err` back. */
int refuse_program(const struct task *task, struct vfs_node *node, int err, const char *why);
/* ENOEXEC for an ELF file of another architecture. */
int check_architecture(const struct task *task, struct vfs_node *node, const struct file_head *head);
