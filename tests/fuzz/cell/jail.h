/*
 * For a target that makes real changes to files. The whole program runs in namespaces of its own, and each
 * input in a root that is a small tmpfs.
 */
#pragma once

#include "tests/fuzz/fuzz.h"

/* The working folder is then the jail's top. */
void jail_enter(void);
/* Moves only the working folder back, where libFuzzer saves an input that fails. */
void jail_face_outward(void);
void jail_leave(void);
