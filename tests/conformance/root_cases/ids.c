/* The set*id calls, groups and capabilities. */
#include "root.h"

static char *user_ids(void)
{
	uid_t real, effective, saved;
	MUST(getresuid(&real, &effective, &saved));
	CHECK(real == getuid() && effective == geteuid());
	return format("%u %u %u %u", real, effective, saved, setfsuid(-1));
}

static char *group_ids(void)
{
	gid_t real, effective, saved;
	MUST(getresgid(&real, &effective, &saved));
	CHECK(real == getgid() && effective == getegid());
	return format("%u %u %u %u", real, effective, saved, setfsgid(-1));
}

/* Only those that every kind of root has. */
static char *capabilities(void)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
	struct __user_cap_data_struct sets[2];
	unsigned shown = 1 << CAP_CHOWN | 1 << CAP_DAC_OVERRIDE | 1 << CAP_FOWNER | 1 << CAP_SETUID;
	MUST(syscall(SYS_capget, &header, sets));
	return format("effective %#x permitted %#x", sets[0].effective & shown, sets[0].permitted & shown);
}

/* Every call with every mix of ids, from every state that those ids can make. */
static void try_every_change(const long calls[4], char *(*ids)(void), bool drop_root)
{
	const int values[] = {0, ANN, BOB, -1};
	const int argument_mixes[] = {4, 16, 64, 4};
	for (int state = 0; state < 27; state += 2) {
		for (int call = 0; call < 4; call++) {
			for (int mix = state % 3; mix < argument_mixes[call]; mix += 3) {
				heading(format("state %d, call %d, arguments %d", state, call, mix));
				IN_CHILD() {
					MUST(syscall(calls[2], values[state % 3], values[state / 3 % 3],
						     values[state / 9]));
					if (drop_root)
						MUST(setuid(CAT));
					SHOW(syscall(calls[call], values[mix % 4], values[mix / 4 % 4],
						     values[mix / 16]));
					SHOW_TEXT(ids());
					SHOW_TEXT(capabilities());
				}
			}
		}
	}
}

CASE(every_change_of_user)
{
	try_every_change((long[]){SYS_setuid, SYS_setreuid, SYS_setresuid, SYS_setfsuid}, user_ids, false);
}

CASE(every_change_of_group)
{
	const long calls[] = {SYS_setgid, SYS_setregid, SYS_setresgid, SYS_setfsgid};
	try_every_change(calls, group_ids, false);
	try_every_change(calls, group_ids, true);
}

CASE(supplementary_groups)
{
	gid_t groups[3] = {GUESTS, STAFF};
	SHOW(setgroups(2, groups));
	SHOW(getgroups(0, NULL));
	SHOW(getgroups(1, groups));
	SHOW(getgroups(3, groups));
	SHOW_TEXT(format("%u %u", groups[0], groups[1]));
	SHOW(syscall(SYS_setgroups, 1, bad_pointer));
	SHOW(syscall(SYS_setgroups, 1 << 20, groups));
	SHOW(setgroups(1, (gid_t[]){-1}));
	MUST(setuid(ANN));
	SHOW(setgroups(0, NULL));
	SHOW(getgroups(0, NULL));
}

static void *change_only_this_thread(void *unused)
{
	MUST(syscall(SYS_setresuid, BOB, BOB, BOB));
	SHOW_TEXT(user_ids());
	return unused;
}

static void *show_ids_at_gate(void *gate)
{
	await_gate(*(struct gate *)gate);
	SHOW_TEXT(user_ids());
	return NULL;
}

CASE(ids_belong_to_threads)
{
	pthread_join(start_thread(change_only_this_thread, NULL), NULL);
	SHOW_TEXT(user_ids());
	struct gate gate = new_gate();
	pthread_t other = start_thread(show_ids_at_gate, &gate);
	SHOW(setuid(ANN));
	open_gate(gate);
	pthread_join(other, NULL);
}

CASE(capabilities_can_be_kept)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
	struct __user_cap_data_struct only_setuid[2] = {{1 << CAP_SETUID, 1 << CAP_SETUID, 0}};
	struct __user_cap_data_struct chown_too[2] = {{0, 1 << CAP_SETUID | 1 << CAP_CHOWN, 0}};
	SHOW(prctl(PR_SET_KEEPCAPS, 1));
	SHOW(prctl(PR_GET_KEEPCAPS));
	MUST(setuid(ANN));
	SHOW_TEXT(capabilities());
	SHOW(setuid(0));
	SHOW(syscall(SYS_capset, &header, only_setuid));
	SHOW(syscall(SYS_capset, &header, chown_too));
	SHOW(setuid(BOB));
	SHOW_TEXT(user_ids());
}

CASE(ids_across_exec)
{
	const uid_t starts[][3] = {{ANN, ANN, 0}, {0, ANN, BOB}, {ANN, 0, BOB}};
	for (size_t i = 0; i < COUNT_OF(starts); i++) {
		IN_CHILD() {
			MUST(setgroups(1, (gid_t[]){STAFF}));
			MUST(setresgid(GUESTS, GUESTS, 0));
			MUST(setresuid(starts[i][0], starts[i][1], starts[i][2]));
			MUST(execl(program_path, program_path, "show_own_ids", NULL));
		}
	}
}

CASE(show_own_ids)
{
	SHOW_TEXT(user_ids());
	SHOW_TEXT(group_ids());
	SHOW_TEXT(capabilities());
	SHOW(getauxval(AT_UID));
	SHOW(getauxval(AT_EUID));
	SHOW(getauxval(AT_SECURE));
	const char *status = file_text("/proc/self/status");
	const char *ids = strstr(status, "\nUid:");
	SHOW_TEXT(strndup(ids, strchr(strstr(ids, "\nGid:") + 1, '\n') - ids));
}

CASE(signals_respect_users)
{
	struct gate gate = new_gate();
	pid_t anns = start_child();
	if (anns == 0) {
		become(ANN, STAFF);
		open_gate(gate);
		pause();
	}
	await_gate(gate);
	SHOW(kill(anns, 0));
	for (uid_t sender = ANN; sender <= BOB; sender++) {
		IN_CHILD() {
			become(sender, STAFF);
			SHOW(kill(anns, 0));
			SHOW(syscall(SYS_tgkill, anns, anns, 0));
			SHOW(kill(anns, SIGCONT));
			SHOW(kill(getppid(), 0));
		}
	}
	SHOW_TEXT(kill_and_wait(anns));
}
