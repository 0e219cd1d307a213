#pragma once

#define NATIVE_AUDIT_ARCH AUDIT_ARCH_AARCH64
#define NATIVE_ELF_MACHINE EM_AARCH64

#define LARGEST_PAGE_BYTES 65536
#define ADDRESS_LIMIT (1ULL << 48)
/* The bits of an address that the kernel leaves out. */
#define ADDRESS_TAG_BITS (0xffULL << 56)
#define READS_ARE_IN_ORDER 0

#define KERNEL_O_LARGEFILE 0400000
#define MAP_BELOW_2G 0

/* Two fields of a `struct stat` that the kernel leaves 0. */
#define STAT_FIRST_SPARE __pad1
#define STAT_SECOND_SPARE __pad2

/*
 * The calls that the table marks X86_ONLY get numbers from SYSCALL_LIMIT on, which the filter refuses. So
 * code that lists the forms of a call needs no condition.
 */
#define ABSENT(name) __NR_##name, SYS_##name = __NR_##name
enum {
	BEFORE_ABSENT_CALLS = SYSCALL_LIMIT - 1,
	ABSENT(access),
	ABSENT(alarm),
	ABSENT(arch_prctl),
	ABSENT(chmod),
	ABSENT(chown),
	ABSENT(creat),
	ABSENT(dup2),
	ABSENT(epoll_create),
	ABSENT(epoll_wait),
	ABSENT(eventfd),
	ABSENT(fork),
	ABSENT(futimesat),
	ABSENT(getdents),
	ABSENT(getpgrp),
	ABSENT(inotify_init),
	ABSENT(ioperm),
	ABSENT(iopl),
	ABSENT(lchown),
	ABSENT(link),
	ABSENT(lstat),
	ABSENT(mkdir),
	ABSENT(mknod),
	ABSENT(open),
	ABSENT(pause),
	ABSENT(pipe),
	ABSENT(poll),
	ABSENT(readlink),
	ABSENT(rename),
	ABSENT(rmdir),
	ABSENT(select),
	ABSENT(signalfd),
	ABSENT(stat),
	ABSENT(symlink),
	ABSENT(time),
	ABSENT(unlink),
	ABSENT(utime),
	ABSENT(utimes),
	ABSENT(vfork),
};
#undef ABSENT
