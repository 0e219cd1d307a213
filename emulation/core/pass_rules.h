/* The register values with which the ONLY and *_UNLESS lines of syscalls.def pass. Only the tables include
 * this. */
#pragma once

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <time.h>

#include "emulation/core/arch/options.h"
#include "emulation/core/table.h"
#include "guest/channel.h"
#include "guest/name_cache.h"
#include "guest/wait_stamp.h"

// clang-format off
#define RULE(...) {{__VA_ARGS__}}
#define SECOND_IS(value) RULE(INT_IS(1, value))
#define FIRST_IS(value) RULE(INT_IS(0, value))
#define END_OF_RULES RULE({0})

static const struct pass_rule self_rules[] = {FIRST_IS(0), END_OF_RULES};

/* Waits with no timeout, or with one that needs no trap. */
static const struct pass_rule bare_sigwait_rules[] = {RULE(IS_ZERO(1), IS_ZERO(2)), END_OF_RULES};
static const struct pass_rule epoll_rules[] = {
	RULE({WAIT_TIMEOUT_ARGUMENT, 1U << 31, 1U << 31}),
	RULE(HAS_ONLY(WAIT_TIMEOUT_ARGUMENT, SHORTEST_STAMPED_WAIT - 1)),
	RULE({WAIT_TIMEOUT_ARGUMENT, WAIT_IS_STAMPED, WAIT_IS_STAMPED}),
	END_OF_RULES,
};

/* The start of a file, and every position in a folder, has its low 32 bits clear. */
#define OFFSET_HAS(bit) RULE({1, 1ULL << (bit), 1ULL << (bit)})
#define OFFSET_HAS_ONE_OF_4(bit) OFFSET_HAS(bit), OFFSET_HAS((bit) + 1), OFFSET_HAS((bit) + 2), OFFSET_HAS((bit) + 3)
static const struct pass_rule lseek_rules[] = {
	RULE(INT_IS(2, SEEK_CUR)), RULE(INT_IS(2, SEEK_END)), RULE(INT_IS(2, SEEK_DATA)), RULE(INT_IS(2, SEEK_HOLE)),
	OFFSET_HAS_ONE_OF_4(0), OFFSET_HAS_ONE_OF_4(4), OFFSET_HAS_ONE_OF_4(8), OFFSET_HAS_ONE_OF_4(12),
	OFFSET_HAS_ONE_OF_4(16), OFFSET_HAS_ONE_OF_4(20), OFFSET_HAS_ONE_OF_4(24), OFFSET_HAS_ONE_OF_4(28),
	END_OF_RULES,
};

/* Programs probe for open descriptors with these two, and should not find the descriptor channel. Proxied I/O leaves out the first two rules. */
#define LOW_FD_AND(command) RULE({0, CHANNEL_FD, 0}, INT_IS(1, command))
#define BELOW_CHANNEL(command) RULE(INT_IS(1, command), HAS_ONLY(2, CHANNEL_FD - 1))
static const struct pass_rule fcntl_rules[] = {
	BELOW_CHANNEL(F_DUPFD), BELOW_CHANNEL(F_DUPFD_CLOEXEC), SECOND_IS(FCNTL_DUPFD_QUERY),
	LOW_FD_AND(F_GETFD), SECOND_IS(F_SETFD), LOW_FD_AND(F_GETFL), SECOND_IS(F_SETFL),
	SECOND_IS(F_GETOWN), SECOND_IS(F_GETOWN_EX), SECOND_IS(F_GETSIG), SECOND_IS(F_SETSIG),
	SECOND_IS(F_GETPIPE_SZ), SECOND_IS(F_SETPIPE_SZ), SECOND_IS(F_GET_SEALS), SECOND_IS(F_ADD_SEALS),
	RULE(INT_IS(1, F_SETLK), {3, UINT64_MAX, LOCK_ON_HOST}),
	END_OF_RULES,
};

/* Every terminal that a guest holds is a pty of the sandbox's own. Proxied I/O leaves out the first rule. */
static const struct pass_rule ioctl_rules[] = {
	SECOND_IS(FIONREAD), SECOND_IS(FIONBIO), SECOND_IS(FIOCLEX), SECOND_IS(FIONCLEX), SECOND_IS(FIOASYNC),
	SECOND_IS(TCGETS), SECOND_IS(TCSETS), SECOND_IS(TCSETSW), SECOND_IS(TCSETSF),
	SECOND_IS(IOCTL_TCGETS2), SECOND_IS(IOCTL_TCSETS2), SECOND_IS(IOCTL_TCSETSW2), SECOND_IS(IOCTL_TCSETSF2),
	SECOND_IS(TCSBRK), SECOND_IS(TCSBRKP), SECOND_IS(TCXONC), SECOND_IS(TCFLSH), SECOND_IS(TIOCOUTQ),
	SECOND_IS(TIOCGWINSZ), SECOND_IS(TIOCSWINSZ), SECOND_IS(TIOCGPGRP), SECOND_IS(TIOCSPGRP),
	SECOND_IS(TIOCGSID), SECOND_IS(TIOCSCTTY), SECOND_IS(TIOCNOTTY), SECOND_IS(TIOCEXCL), SECOND_IS(TIOCNXCL),
	SECOND_IS(TIOCGPTN), SECOND_IS(TIOCSPTLCK), SECOND_IS(TIOCGPTLCK), SECOND_IS(TIOCPKT), SECOND_IS(TIOCGPKT),
	SECOND_IS(TIOCSIG), SECOND_IS(TIOCGETD), SECOND_IS(TIOCGDEV),
	END_OF_RULES,
};

/* A shared mapping may be memory from /dev/zero, even if it is not writable yet. */
static const struct pass_rule mmap_rules[] = {RULE(HAS_ONLY(3, ALLOWED_MAP_FLAGS & ~MAP_SHARED)), END_OF_RULES};
static const struct pass_rule mremap_rules[] = {RULE(HAS_ONLY(3, MREMAP_MAYMOVE | MREMAP_FIXED)), END_OF_RULES};

static const struct pass_rule pipe_rules[] = {RULE(HAS_ONLY(1, O_CLOEXEC | O_NONBLOCK | O_DIRECT)), END_OF_RULES};

/* The first rule is for FUTEX_WAIT, FUTEX_WAKE, FUTEX_CMP_REQUEUE and FUTEX_WAKE_OP, which are 0, 1, 4 and 5. */
#define FUTEX_DOES(command) RULE({1, (uint32_t)FUTEX_CMD_MASK, command})
#define PLAIN_FUTEX_RULES RULE(HAS_ONLY(1, ~FUTEX_CMD_MASK | FUTEX_WAKE_OP)), \
	FUTEX_DOES(FUTEX_WAIT_BITSET), FUTEX_DOES(FUTEX_WAKE_BITSET), FUTEX_DOES(FUTEX_REQUEUE)
static const struct pass_rule plain_futex_rules[] = {PLAIN_FUTEX_RULES, END_OF_RULES};
/* Without these, libc cannot make a priority-inheriting mutex, and audio libraries do not all check. */
static const struct pass_rule futex_rules[] = {
	PLAIN_FUTEX_RULES,
	FUTEX_DOES(FUTEX_LOCK_PI), FUTEX_DOES(FUTEX_LOCK_PI2), FUTEX_DOES(FUTEX_TRYLOCK_PI), FUTEX_DOES(FUTEX_UNLOCK_PI),
	END_OF_RULES,
};

#define RELEASE_IS_SMALL {1, ~(LARGE_RELEASE_BYTES - 1), 0}
static const struct pass_rule munmap_rules[] = {RULE(RELEASE_IS_SMALL), END_OF_RULES};
static const struct pass_rule exit_rules[] = {RULE({1, UINT64_MAX, EXIT_BEFORE_LISTENING}), END_OF_RULES};

static const struct pass_rule private_memory_rules[] = {RULE({3, (uint32_t)~ALLOWED_MAP_FLAGS | MAP_SHARED | MAP_ANONYMOUS, MAP_ANONYMOUS}), END_OF_RULES};

static const struct pass_rule prctl_rules[] = {
	FIRST_IS(PR_SET_NAME), FIRST_IS(PR_SET_PDEATHSIG), FIRST_IS(PR_GET_PDEATHSIG),
	FIRST_IS(PR_SET_NO_NEW_PRIVS), FIRST_IS(PR_GET_NO_NEW_PRIVS), FIRST_IS(PR_GET_SECCOMP),
	FIRST_IS(PR_SET_CHILD_SUBREAPER), FIRST_IS(PR_GET_CHILD_SUBREAPER),
	FIRST_IS(PR_SET_TIMERSLACK), FIRST_IS(PR_GET_TIMERSLACK),
	FIRST_IS(PR_GET_THP_DISABLE), FIRST_IS(PR_GET_TID_ADDRESS), FIRST_IS(PR_SET_VMA),
	OWN_PRCTL_OPTIONS(FIRST_IS) END_OF_RULES,
};

#define THIRD_IS(value) RULE(INT_IS(2, value))
static const struct pass_rule madvise_rules[] = {
	RULE(INT_IS(2, MADV_DONTNEED), RELEASE_IS_SMALL), THIRD_IS(MADV_FREE), THIRD_IS(MADV_REMOVE), THIRD_IS(MADV_DONTNEED_LOCKED),
	THIRD_IS(MADV_NORMAL), THIRD_IS(MADV_RANDOM), THIRD_IS(MADV_SEQUENTIAL), THIRD_IS(MADV_WILLNEED),
	THIRD_IS(MADV_DONTFORK), THIRD_IS(MADV_DOFORK), THIRD_IS(MADV_WIPEONFORK), THIRD_IS(MADV_KEEPONFORK),
	THIRD_IS(MADV_HUGEPAGE), THIRD_IS(MADV_NOHUGEPAGE), THIRD_IS(MADV_DONTDUMP), THIRD_IS(MADV_DODUMP),
	THIRD_IS(MADV_COLD), THIRD_IS(MADV_PAGEOUT), THIRD_IS(MADV_POPULATE_READ), THIRD_IS(MADV_POPULATE_WRITE),
	END_OF_RULES,
};

static const struct pass_rule arch_prctl_rules[] = {ARCH_PRCTL_OPTIONS(FIRST_IS) END_OF_RULES};

/* A guest can put any of its sockets at that number, so this must allow no more than a trap would. */
static const struct pass_rule from_channel[] = {
	RULE(INT_IS(0, CHANNEL_FD), {2, UINT32_MAX & ~MSG_CMSG_CLOEXEC, MSG_DONTWAIT}, {3, UINT64_MAX, CHANNEL_MARK}),
	END_OF_RULES,
};

static const struct pass_rule fstat_rules[] = {RULE({2, UINT64_MAX, FSTAT_OF_HOST}), END_OF_RULES};

static const struct pass_rule flock_rules[] = {RULE(INT_IS(1, LOCK_EX | LOCK_NB), {2, UINT64_MAX, FLOCK_OF_PLACEHOLDER}), END_OF_RULES};

static const struct pass_rule personality_rules[] = {
	FIRST_IS(UINT32_MAX), RULE(HAS_ONLY(0, ADDR_NO_RANDOMIZE)),
	END_OF_RULES,
};

/* A negative clock id holds a pid above its low three bits. The kernel keeps a thread's clock to its process. */
#define CLOCK_OF_THREAD_BIT 4
static const struct pass_rule clock_rules[] = {
	RULE({0, 1U << 31, 0}), RULE({0, CLOCK_OF_THREAD_BIT, CLOCK_OF_THREAD_BIT}), RULE({0, ~7U, ~7U}),
	END_OF_RULES,
};

/* The clocks up to CLOCK_BOOTTIME, CLOCK_TAI, and the caller's own CPU clocks. */
#define NEGATIVE_CLOCK_OF_THREAD (1U << 31 | CLOCK_OF_THREAD_BIT)
static const struct pass_rule timer_clock_rules[] = {
	RULE(HAS_ONLY(0, CLOCK_BOOTTIME)), FIRST_IS(CLOCK_TAI),
	RULE({0, NEGATIVE_CLOCK_OF_THREAD, NEGATIVE_CLOCK_OF_THREAD}), RULE({0, ~7U, ~7U}),
	END_OF_RULES,
};
static const struct pass_rule wall_clock_rules[] = {
	RULE(HAS_ONLY(0, CLOCK_REALTIME | CLOCK_MONOTONIC)), FIRST_IS(CLOCK_BOOTTIME), FIRST_IS(CLOCK_TAI),
	END_OF_RULES,
};
static const struct pass_rule real_timer_rules[] = {FIRST_IS(ITIMER_REAL), END_OF_RULES};

/* A guest holds only stream and seqpacket sockets, on which the kernel sends to the connected peer alone. */
static const struct pass_rule without_address[] = {RULE(IS_ZERO(4), HAS_ONLY(3, ~(REFUSED_SEND_FLAGS | MSG_MORE | MSG_ERRQUEUE))), END_OF_RULES};

/* These mean the same on the stand-in, or nothing at all, and reach no further than the socket. */
#define SOCKET_OPTION_IS(name) RULE(INT_IS(1, SOL_SOCKET), INT_IS(2, name))
static const struct pass_rule stand_in_options[] = {
	SOCKET_OPTION_IS(SO_RCVBUF), SOCKET_OPTION_IS(SO_SNDBUF), SOCKET_OPTION_IS(SO_KEEPALIVE), SOCKET_OPTION_IS(SO_BROADCAST),
	END_OF_RULES,
};
// clang-format on
