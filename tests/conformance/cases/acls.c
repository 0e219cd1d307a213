/* Access control lists, as their owner sees them. root_cases/acls.c has what they allow to others. */
#include "acl.h"

#define NAMING_ONE "u:-1:7 u:7:6 g:-1:5 m:-1:7 o:-1:1"

static void show_rights(const char *path)
{
	heading(path);
	SHOW_TEXT(describe(path));
	SHOW_TEXT(acl_text(path, ACCESS_ACL));
	SHOW_TEXT(acl_text(path, DEFAULT_ACL));
}

static void try_bad_lists(void)
{
	static const char *const lists[] = {"u:-1:6 g:-1:4", "g:-1:4 u:-1:6 o:-1:0",
					    "u:-1:6 u:7:6 g:-1:4 o:-1:0", "u:-1:10 g:-1:4 o:-1:0",
					    "u:-1:6 g:-1:4 m:-1:4 m:-1:4 o:-1:0"};
	for (size_t i = 0; i < COUNT_OF(lists); i++)
		SHOW(set_acl("f", ACCESS_ACL, lists[i]));
	SHOW(setxattr("f", ACCESS_ACL, "\2\0", 2, 0));
	SHOW(setxattr("f", ACCESS_ACL, "\2\0\0\0\1", 5, 0));
	SHOW(setxattr("f", ACCESS_ACL, "\1\0\0\0", 4, 0));
	SHOW(set_acl("f", DEFAULT_ACL, NAMING_ONE));
	MUST(symlink("f", "link"));
	SHOW(set_acl("link", ACCESS_ACL, NAMING_ONE));
	show_rights("link");
}

CASE(acls_follow_modes_and_are_inherited)
{
	make_file("f", "");
	try_bad_lists();
	SHOW(removexattr("f", ACCESS_ACL));
	SHOW(set_acl("f", ACCESS_ACL, NAMING_ONE));
	show_rights("f");
	char *names = calloc(1, PAGE);
	CHECK(memmem(names, MUST(listxattr("f", names, PAGE)), ACCESS_ACL, sizeof(ACCESS_ACL)));
	MUST(chmod("f", 0640));
	show_rights("f");
	SHOW(removexattr("f", ACCESS_ACL));
	show_rights("f");
	SHOW(set_acl("f", ACCESS_ACL, "u:-1:4 g:-1:2 o:-1:1"));
	show_rights("f");

	MUST(mkdir("d", 0755));
	SHOW(set_acl("d", DEFAULT_ACL, NAMING_ONE));
	umask(077);
	MUST(creat("d/f", 0664));
	MUST(mkdir("d/d", 0777));
	MUST(mkfifo("d/p", 0666));
	MUST(symlink("f", "d/l"));
	MUST(rename("f", "d/moved"));
	static const char *const made[] = {"d", "d/f", "d/d", "d/p", "d/l", "d/moved"};
	for (size_t i = 0; i < COUNT_OF(made); i++)
		show_rights(made[i]);
	SHOW(set_acl("d", DEFAULT_ACL, ""));
	MUST(creat("d/plain", 0666));
	show_rights("d/plain");
}
