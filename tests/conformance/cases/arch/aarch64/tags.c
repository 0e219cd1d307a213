/* Pointers with a tag in their top byte, as the arguments of calls. */
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include "../../tracing.h"

#define TAG(address) with_tag(address, 0x5a)
#define FRESH (MAP_PRIVATE | MAP_ANONYMOUS)

static void pass_tagged_pointers(void)
{
	struct stat st;
	char text[16] = "";
	make_file("f", "text");
	MUST(symlink("f", "link"));
	/* By then the fast path has these. */
	for (int round = 0; round < 3; round++) {
		SHOW(stat("f", &st));
		SHOW(stat(TAG("f"), &st));
		SHOW(stat("f", TAG(&st)));
		SHOW(readlink("link", TAG(text), sizeof(text)));
		TRY(open(TAG(LD_SO_PATH), O_RDONLY));
	}
	SHOW(syscall(SYS_newfstatat, AT_FDCWD, TAG("f"), &st, 0));
	SHOW(syscall(SYS_newfstatat, AT_FDCWD, "f", with_tag(&st, 0xff), 0));
	SHOW(mkdir(TAG("d"), 0700));
	SHOW(uname(TAG(&(struct utsname){0})));
	TRY(getdents64(open(".", O_RDONLY), TAG(malloc(PAGE)), PAGE));
	const int fd = MUST(open("f", O_RDWR));
	SHOW(pread(fd, TAG(text), 4, 0));
	SHOW(writev(fd, &(struct iovec){TAG("new"), 3}, 1));
	int pair[2];
	MUST(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
	SHOW(sendmsg(pair[0], &(struct msghdr){.msg_iov = &(struct iovec){TAG("sent"), 4}, 1}, 0));
	SHOW(bind(pair[0], (struct sockaddr *)TAG(&(struct sockaddr){.sa_family = AF_UNIX}),
		  sizeof(sa_family_t)));
	const pid_t child = start_child();
	if (!child) {
		char **arguments = TAG(((char *[]){TAG("zero"), NULL}));
		SHOW(execve(TAG(target("static")), arguments, NULL));
		finish();
	}
	SHOW_TEXT(wait_for(child));
	SHOW_TEXT(listing("."));
}

/* Before that, Linux gives EFAULT, and the sandbox does not: a known difference. */
CASE(tagged_pointers_once_a_program_has_asked_for_them)
{
	SHOW(prctl(PR_GET_TAGGED_ADDR_CTRL, 0, 0, 0, 0));
	SHOW(prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 1, 0, 0));
	SHOW(prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0));
	SHOW(prctl(PR_GET_TAGGED_ADDR_CTRL, 0, 0, 0, 0));
	pass_tagged_pointers();
}

CASE(tagged_addresses_of_mappings)
{
	for (unsigned long control = 0; control <= PR_TAGGED_ADDR_ENABLE; control++) {
		SHOW(prctl(PR_SET_TAGGED_ADDR_CTRL, control, 0, 0, 0));
		char *pages = (char *)MUST(mmap(NULL, 4 * PAGE, PROT_READ | PROT_WRITE, FRESH, -1, 0));
		SHOW(mprotect(TAG(pages), PAGE, PROT_READ));
		SHOW(madvise(TAG(pages), PAGE, MADV_DONTNEED));
		SHOW(msync(TAG(pages), PAGE, MS_ASYNC));
		SHOW(mincore(TAG(pages), PAGE, (unsigned char[1]){0}));
		SHOW(munlock(TAG(pages), PAGE));
		CHECK(mremap(TAG(pages + PAGE), 2 * PAGE, PAGE, 0) == pages + PAGE);
		TRY(mremap(pages + PAGE, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, TAG(pages)));
		TRY(mmap(TAG(pages), PAGE, PROT_READ, FRESH | MAP_FIXED, -1, 0));
		const int segment = MUST(shmget(IPC_PRIVATE, PAGE, 0600));
		TRY(shmat(segment, TAG(pages), SHM_REMAP));
		MUST(shmctl(segment, IPC_RMID, NULL));
		SHOW(munmap(TAG(pages), PAGE));
		SHOW(msync(pages, PAGE, MS_ASYNC));
	}
}

CASE(tagged_addresses_in_the_memory_of_a_tracee)
{
	static volatile long word = 1;
	const pid_t child = start_tracee(0);
	if (!child)
		_exit((int)word);
	void *tagged = TAG((void *)&word);
	long copy = 0;
	SHOW(ptrace(PTRACE_PEEKDATA, child, tagged, 0));
	SHOW(ptrace(PTRACE_POKEDATA, child, tagged, 2));
	const int fd = MUST(open(format("/proc/%d/mem", child), O_RDWR));
	SHOW(pread(fd, &copy, sizeof(copy), (off_t)tagged));
	SHOW(copy++);
	SHOW(pwrite(fd, &copy, sizeof(copy), (off_t)tagged));
	SHOW(process_vm_readv(child, &(struct iovec){&copy, 1}, 1, &(struct iovec){tagged, 1}, 1, 0));
	SHOW_TEXT(after(PTRACE_CONT, child, 0));
}
