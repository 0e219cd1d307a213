/* Makes a `struct syscall_entry` of each line of a .def file. Only the tables include this. */
#pragma once

#include "emulation/core/pass_rules.h"

/* A later line takes the place of an earlier one. */
#pragma GCC diagnostic ignored "-Woverride-init"

#define ROW(call, how, text, ...) \
	[__NR_##call] = {.name = #call, .treatment = how, .note = text, __VA_ARGS__},

#define PASS(name, note) ROW(name, TREAT_PASS, note)
#define ONLY(name, rules, err, note) ROW(name, TREAT_TRAP, note, .pass_rules = (rules), .error = (err))
#define CHECK(name, note) ROW(name, TREAT_TRAP, note, .continues = true)
#define CHECK_UNLESS(name, rules, note) ROW(name, TREAT_TRAP, note, .pass_rules = (rules), .continues = true)
#define TRACE(name, note) ROW(name, TREAT_TRACE, note, .continues = true)
#define APPROVED(name, note) ROW(name, TREAT_TRAP, note, .passes_if_approved = true)
#define TRAP(name, note) ROW(name, TREAT_TRAP, note)
#define TRAP_UNLESS(name, rules, note) ROW(name, TREAT_TRAP, note, .pass_rules = (rules))
#define CUT_SHORT(name, err, note) ROW(name, TREAT_TRAP, note, .error = (err))
#define REWRITE(name, other, note) ROW(name, TREAT_TRACE, note, .runs_as = #other)
#define FAIL(name, err, note) ROW(name, TREAT_FAIL, note, .error = (err))
#define IGNORE(name, note) ROW(name, TREAT_FAIL, note)
#define X86_ONLY(kind, name, ...) kind(name, __VA_ARGS__)[__NR_##name].is_x86_only = true,
