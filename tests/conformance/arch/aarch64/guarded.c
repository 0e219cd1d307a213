/*
 * Code with branch protection, which needs no C library. It makes a call often enough to have the site
 * rewritten, and then branches to where no branch may land. If that is enforced, SIGILL ends it.
 */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define ROUNDS 100

#define CALL(number, first, second, third)                        \
	({                                                        \
		register long x0 __asm__("x0") = (long)(first);   \
		register long x1 __asm__("x1") = (long)(second);  \
		register long x2 __asm__("x2") = (long)(third);   \
		__asm__ volatile("mov x3, 0\n mov x8, %3\n svc 0" \
				 : "+r"(x0)                       \
				 : "r"(x1), "r"(x2), "i"(number)  \
				 : "x3", "x8", "memory");         \
		x0;                                               \
	})
#define SAY(text) CALL(SYS_write, 1, text, sizeof(text) - 1)

static __attribute__((noinline)) int finds_root(void)
{
	struct stat st = {0};
	return CALL(SYS_newfstatat, AT_FDCWD, "/", &st) == 0 && S_ISDIR(st.st_mode);
}

/* It calls another, so its return address is signed. */
static __attribute__((noinline)) int count_finds(void)
{
	int count = 0;
	for (int round = 0; round < ROUNDS; round++)
		count += finds_root();
	return count;
}

void _start(void)
{
	if (count_finds() == ROUNDS)
		SAY("each call worked\n");
	__asm__ volatile("adr x9, 1f\n br x9\n 1: nop" : : : "x9");
	SAY("landed\n");
	CALL(SYS_exit_group, 0, 0, 0);
}
