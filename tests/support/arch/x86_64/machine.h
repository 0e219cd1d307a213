#pragma once

#define LD_SO_PATH "/lib64/ld-linux-x86-64.so.2"
#define LIBC_PATH "/lib/x86_64-linux-gnu/libc.so.6"

#define OLD_CALL(name, ...) syscall(SYS_##name, ##__VA_ARGS__)
#define OLD_NUMBER(name) SYS_##name
#define OLD_PATH(path) (path)

/* A function of four arguments that makes the call whose number is the last: mov %rcx,%rax; syscall; ret */
#define CODE_OF_CALL 0x48, 0x89, 0xc8, 0x0f, 0x05, 0xc3
#define OFFSET_OF_CALL 3
#define CODE_OF_LOOP 0xeb, 0xfe

#define WITH_BREAKPOINT(word) (((word) & ~0xffL) | 0xcc)
#define PC_PAST_BREAKPOINT 1

struct registers {
	struct user_regs_struct general;
	long number;
};
#define PC(values) (values).general.rip
#define SP(values) (values).general.rsp
#define FIRST_ARGUMENT(values) (values).general.rdi
#define RESULT(values) (values).general.rax

/* Sets of registers, and an offset for PTRACE_PEEKUSER, that only this machine has. */
#define OWN_REGISTER_SETS NT_X86_XSTATE
#define DEBUG_REGISTER(index) offsetof(struct user, u_debugreg[index])

static inline long get_registers(pid_t tid, struct registers *values)
{
	if (ptrace(PTRACE_GETREGS, tid, 0, &values->general))
		return -1;
	values->number = (long)values->general.orig_rax;
	return 0;
}

static inline long set_registers(pid_t tid, const struct registers *values)
{
	struct user_regs_struct general = values->general;
	general.orig_rax = values->number;
	return ptrace(PTRACE_SETREGS, tid, 0, &general);
}

static inline bool is_at_entry(const struct registers *values)
{
	return (long)values->general.rax == -ENOSYS;
}

static inline void change_call(struct registers *values, long number, const long arguments[3])
{
	values->number = number;
	values->general.rdi = arguments[0];
	values->general.rsi = arguments[1];
	values->general.rdx = arguments[2];
}

static inline void go_back_to_call(struct registers *values)
{
	values->general.rax = values->number;
	values->general.rip -= 2;
}

static inline void hit_breakpoint(void)
{
	__asm__ volatile("int3");
}

static inline void go_past_breakpoint(ucontext_t *context)
{
	(void)context;
}
