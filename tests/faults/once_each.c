/* once_each ignore|handle: makes calls that must not be made twice, some of them the same several times over.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ROUNDS 20

static volatile sig_atomic_t was_handled;

/* Its call comes between the one that was interrupted and its repetition. */
static void make_a_call(int signal)
{
	(void)signal;
	was_handled = chdir(".") == 0;
}

static void show(int result)
{
	puts(result < 0 ? strerror(errno) : "ok");
}

static int count_datagrams(void)
{
	struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	int fd = socket(AF_INET, SOCK_DGRAM, 0), count = 0;
	show(bind(fd, (void *)&address, sizeof(address)));
	show(getsockname(fd, (void *)&address, &(socklen_t){sizeof(address)}));
	for (int i = 0; i < ROUNDS; i++)
		sendto(fd, "x", 1, 0, (void *)&address, sizeof(address));
	while (recv(fd, &(char){0}, 1, MSG_DONTWAIT) == 1)
		count++;
	return count;
}

int main(int argc, char **argv)
{
	if (argc > 1 && strcmp(argv[1], "handle") == 0)
		sigaction(SIGURG, &(struct sigaction){.sa_handler = make_a_call}, NULL);
	for (int i = 0; i < ROUNDS; i++) {
		show(mkdir("d", 0700));
		show(mkdir("d", 0700));
		show(open("f", O_WRONLY | O_CREAT | O_EXCL, 0600));
		show(rename("f", "g"));
		show(rmdir("d"));
	}
	printf("%d datagrams\n", count_datagrams());
	return was_handled && fputs("handled\n", stderr) < 0;
}
