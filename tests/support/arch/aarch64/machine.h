#pragma once

#define LD_SO_PATH "/lib/ld-linux-aarch64.so.1"
#define LIBC_PATH "/lib/aarch64-linux-gnu/libc.so.6"

#define OLD_CALL(name, ...) IN_PLACE_OF_##name(__VA_ARGS__)
#define OLD_NUMBER(name) NUMBER_IN_PLACE_OF_##name
#define OLD_PATH(path) AT_FDCWD, (path)

#define NUMBER_IN_PLACE_OF_access SYS_faccessat
#define NUMBER_IN_PLACE_OF_mkdir SYS_mkdirat
#define NUMBER_IN_PLACE_OF_open SYS_openat
#define NUMBER_IN_PLACE_OF_rmdir SYS_unlinkat

#define IN_PLACE_OF_access(...) syscall(SYS_faccessat, AT_FDCWD, __VA_ARGS__)
#define IN_PLACE_OF_alarm alarm
#define IN_PLACE_OF_chmod(...) syscall(SYS_fchmodat, AT_FDCWD, __VA_ARGS__)
#define IN_PLACE_OF_chown(...) syscall(SYS_fchownat, AT_FDCWD, __VA_ARGS__, 0)
#define IN_PLACE_OF_creat(path, mode) IN_PLACE_OF_open(path, O_WRONLY | O_CREAT | O_TRUNC, mode)
#define IN_PLACE_OF_dup2(...) syscall(SYS_dup3, __VA_ARGS__, 0)
#define IN_PLACE_OF_epoll_create(size) syscall(SYS_epoll_create1, (size) > 0 ? 0 : -1)
#define IN_PLACE_OF_epoll_wait(...) syscall(SYS_epoll_pwait, __VA_ARGS__, NULL, 0)
#define IN_PLACE_OF_eventfd(count, ...) syscall(SYS_eventfd2, count, 0)
#define IN_PLACE_OF_fork() syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)
#define IN_PLACE_OF_getdents(...) syscall(SYS_getdents64, __VA_ARGS__)
#define IN_PLACE_OF_getpgrp() syscall(SYS_getpgid, 0)
#define IN_PLACE_OF_inotify_init() syscall(SYS_inotify_init1, 0)
#define IN_PLACE_OF_lchown(...) syscall(SYS_fchownat, AT_FDCWD, __VA_ARGS__, AT_SYMLINK_NOFOLLOW)
#define IN_PLACE_OF_link(from, to) syscall(SYS_linkat, AT_FDCWD, from, AT_FDCWD, to, 0)
#define IN_PLACE_OF_lstat(...) syscall(SYS_newfstatat, AT_FDCWD, __VA_ARGS__, AT_SYMLINK_NOFOLLOW)
#define IN_PLACE_OF_mkdir(...) syscall(SYS_mkdirat, AT_FDCWD, __VA_ARGS__)
#define IN_PLACE_OF_mknod(...) syscall(SYS_mknodat, AT_FDCWD, __VA_ARGS__)
#define IN_PLACE_OF_open(...) syscall(SYS_openat, AT_FDCWD, __VA_ARGS__)
#define IN_PLACE_OF_pause() syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0)
#define IN_PLACE_OF_pipe(ends) syscall(SYS_pipe2, ends, 0)
#define IN_PLACE_OF_readlink(...) syscall(SYS_readlinkat, AT_FDCWD, __VA_ARGS__)
#define IN_PLACE_OF_rename(from, to) syscall(SYS_renameat, AT_FDCWD, from, AT_FDCWD, to)
#define IN_PLACE_OF_rmdir(path) syscall(SYS_unlinkat, AT_FDCWD, path, AT_REMOVEDIR)
#define IN_PLACE_OF_select select
#define IN_PLACE_OF_signalfd(fd, set, size, ...) syscall(SYS_signalfd4, fd, set, size, 0)
#define IN_PLACE_OF_stat(...) syscall(SYS_newfstatat, AT_FDCWD, __VA_ARGS__, 0)
#define IN_PLACE_OF_symlink(target, path) syscall(SYS_symlinkat, target, AT_FDCWD, path)
#define IN_PLACE_OF_unlink(path) syscall(SYS_unlinkat, AT_FDCWD, path, 0)
/* These do not convert times, so they serve only for NULL and bad pointers. */
#define IN_PLACE_OF_futimesat(...) syscall(SYS_utimensat, __VA_ARGS__, 0)
#define IN_PLACE_OF_utime(...) IN_PLACE_OF_futimesat(AT_FDCWD, __VA_ARGS__)
#define IN_PLACE_OF_utimes IN_PLACE_OF_utime

/* A function of four arguments that makes the call whose number is the last: mov x8, x3; svc 0; ret */
#define CODE_OF_CALL 0xe8, 0x03, 0x03, 0xaa, 0x01, 0x00, 0x00, 0xd4, 0xc0, 0x03, 0x5f, 0xd6
#define OFFSET_OF_CALL 4
#define CODE_OF_LOOP 0x00, 0x00, 0x00, 0x14

#define WITH_BREAKPOINT(word) (((word) & ~0xffffffffL) | 0xd4200000)
#define PC_PAST_BREAKPOINT 0

struct registers {
	struct user_regs_struct general;
	int number;
};
#define PC(values) (values).general.pc
#define SP(values) (values).general.sp
#define FIRST_ARGUMENT(values) (values).general.regs[0]
#define RESULT(values) (values).general.regs[0]

/* Sets of registers that only this machine has. PTRACE_PEEKUSER takes no offset at all. */
#define OWN_REGISTER_SETS NT_ARM_SYSTEM_CALL, NT_ARM_TLS, NT_ARM_HW_BREAK, NT_ARM_HW_WATCH
#define DEBUG_REGISTER(index) ((index) * sizeof(long))

#define GET_SET(tid, set, place) ptrace(PTRACE_GETREGSET, tid, set, &(struct iovec){place, sizeof(*(place))})
#define PUT_SET(tid, set, place) \
	ptrace(PTRACE_SETREGSET, tid, set, &(struct iovec){(void *)(place), sizeof(*(place))})

static inline long get_registers(pid_t tid, struct registers *values)
{
	return GET_SET(tid, NT_PRSTATUS, &values->general)
		       ?: GET_SET(tid, NT_ARM_SYSTEM_CALL, &values->number);
}

static inline long set_registers(pid_t tid, const struct registers *values)
{
	return PUT_SET(tid, NT_PRSTATUS, &values->general)
		       ?: PUT_SET(tid, NT_ARM_SYSTEM_CALL, &values->number);
}

/* At the stops of a call, the kernel shows this in place of x7. */
static inline bool is_at_entry(const struct registers *values)
{
	return values->general.regs[7] == 0;
}

static inline void change_call(struct registers *values, long number, const long arguments[3])
{
	values->number = (int)number;
	for (int i = 0; i < 3; i++)
		values->general.regs[i] = arguments[i];
}

static inline void go_back_to_call(struct registers *values)
{
	values->general.regs[8] = values->number;
	values->general.pc -= 4;
}

static inline void hit_breakpoint(void)
{
	__asm__ volatile("brk 0");
}

static inline void go_past_breakpoint(ucontext_t *context)
{
	context->uc_mcontext.pc += 4;
}

/* The processor ignores the top byte of an address. So do some calls, and most after a prctl. */
static inline void *with_tag(const void *address, unsigned long tag)
{
	return (void *)((unsigned long)address | tag << 56);
}
