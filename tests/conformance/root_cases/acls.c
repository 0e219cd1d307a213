/* What access control lists allow to each user. */
#include "../cases/acl.h"
#include "root.h"

CASE(acls_decide_for_named_users_and_groups)
{
	static const struct {
		uid_t uid;
		gid_t gid;
	} users[] = {{ANN, STAFF}, {BOB, STAFF}, {BOB, GUESTS}, {CAT, CAT}};
	MUST(chmod(".", 0755));
	make_file("f", "text");
	MUST(chown("f", 0, GUESTS));
	MUST(set_acl("f", ACCESS_ACL, format("u:-1:6 u:%d:6 g:-1:0 g:%d:2 m:-1:6 o:-1:4", ANN, STAFF)));
	MUST(mkdir("d", 0700));
	MUST(set_acl("d", ACCESS_ACL, format("u:-1:7 u:%d:7 g:-1:0 m:-1:7 o:-1:0", CAT)));
	for (int mask = 6; mask >= 0; mask -= 2) {
		MUST(chmod("f", 0604 | mask << 3));
		for (size_t i = 0; i < COUNT_OF(users); i++)
			IN_CHILD() {
				heading(format("mask %d, user %zu", mask, i));
				become(users[i].uid, users[i].gid);
				TRY(open("f", O_RDONLY));
				TRY(open("f", O_WRONLY));
				SHOW(access("f", R_OK | W_OK));
				SHOW(mkdir("d/new", 0700));
				SHOW(removexattr("f", ACCESS_ACL));
			}
	}
}

CASE(only_root_writes_and_keeps_set_id_bits)
{
	MUST(chmod(".", 0755));
	const int fd = open_new_file("f", "");
	MUST(fchmod(fd, 06777));
	MUST(write(fd, "root", 4));
	SHOW_TEXT(describe("f"));
	IN_CHILD() {
		become(ANN, STAFF);
		MUST(write(MUST(open("f", O_WRONLY | O_APPEND)), "ann", 3));
	}
	SHOW_TEXT(describe("f"));
}
