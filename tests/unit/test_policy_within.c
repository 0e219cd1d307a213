/*
 * Whenever the check passes a policy, the code that enforces it must grant nothing that the ceiling's does
 * not. Random policies are put to the real network rules, and are mounted in a real VFS that is then walked.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/base.h"

#include <cmocka.h>

#include "supervisor/policy/file.h"
#include "supervisor/policy/within.h"
#include "supervisor/wiring.h"
#include "vfs/fs/overlay/overlay.h"

#define PICK(array) ((array)[random() % ARRAY_SIZE(array)])
#define NETWORK_POLICIES 500
#define FILE_POLICIES 160

static void put_text(Trapbox__Policy *policy, const char *field, const char *text)
{
	policy_put(policy,
		   protobuf_c_message_descriptor_get_field_by_name(&trapbox__policy__descriptor, field),
		   (struct policy_value){.text = text});
}

static void fail_with(const Trapbox__Policy *policy, const Trapbox__Policy *ceiling, const char *witness)
{
	AUTO_BUFFER struct buffer text = {0};
	policy_write_yaml(policy, &text);
	buffer_add_text(&text, "passed as within\n");
	policy_write_yaml(ceiling, &text);
	fputs(text.data, stderr);
	fail_msg("but it grants more on %s", witness);
}

static const char *const rule_hosts[] = {
	"a.test",      "x.a.test",           "b.test",      "*.a.test",   "*.test",         "public",
	"*",           "10.0.0.0/8",         "10.1.0.0/16", "10.1.2.3",   "8.8.8.8",        "8.0.0.0/6",
	"0.0.0.0/0",   "127.0.0.1",          "[::/0]",      "[fd00::/8]", "[2606:4700::1]", "[64:ff9b::/96]",
	"[2002::/16]", "[64:ff9b::a01:203]",
};
static const char *const rule_ports[] = {"", "", ":80", ":443"};
static const char *const pins[] = {"a.test:10.1.2.3", "b.test:127.0.0.1", "x.a.test:8.8.8.8"};
static const char *const names[] = {NULL, "a.test", "x.a.test", "y.x.a.test", "b.test", "other.example"};
static const char *const addresses[] = {
	"8.8.8.8",          "9.9.9.9",         "1.1.1.1",      "10.1.2.3", "10.9.9.9",
	"127.0.0.1",        "169.254.169.254", "2606:4700::1", "fd00::1",  "64:ff9b::808:808",
	"64:ff9b::a01:203", "2002:a01:203::",  "::1",
};
static const uint16_t ports[] = {22, 80, 443};
#define DESTINATIONS (ARRAY_SIZE(names) * ARRAY_SIZE(addresses) * ARRAY_SIZE(ports))

struct network_case {
	Trapbox__Policy *policy;
	bool reaches[DESTINATIONS];
};

static struct destination destination_at(size_t index)
{
	struct destination to = {.port = ports[index % ARRAY_SIZE(ports)]};
	index /= ARRAY_SIZE(ports);
	assert_true(ip_parse(addresses[index % ARRAY_SIZE(addresses)], &to.ip));
	to.name = names[index / ARRAY_SIZE(addresses)];
	return to;
}

static struct net_rule add_random_rule(Trapbox__Policy *policy, const char *field)
{
	struct short_text text = short_printf("%s%s", PICK(rule_hosts), PICK(rule_ports));
	struct net_rule rule;
	assert_null(net_rule_parse(text.text, &rule));
	put_text(policy, field, text.text);
	return rule;
}

static void make_network_case(struct network_case *made)
{
	CLEANUP(net_rules_free) struct net_rules rules = {0};
	made->policy = policy_new();
	for (long count = 1 + random() % 3; count--;)
		APPEND(rules.allowed, rules.allowed_count) = add_random_rule(made->policy, "allow_net");
	for (long count = random() % 3; count--;)
		APPEND(rules.denied, rules.denied_count) = add_random_rule(made->policy, "deny_net");
	if (random() % 3 == 0) {
		const char *pin = PICK(pins);
		assert_null(pinned_name_parse(pin, &APPEND(rules.pins, rules.pin_count)));
		put_text(made->policy, "add_host", pin);
	}
	for (size_t i = 0; i < DESTINATIONS; i++)
		made->reaches[i] = rules_allow_destination(&rules, destination_at(i));
}

static bool passes_network_check(const struct network_case *own, const struct network_case *most)
{
	AUTO_STRINGS struct strings excess = {0};
	network_find_excess(own->policy, most->policy, &excess);
	for (size_t i = 0; !excess.count && i < DESTINATIONS; i++) {
		if (!own->reaches[i] || most->reaches[i])
			continue;
		struct destination to = destination_at(i);
		fail_with(own->policy, most->policy,
			  short_printf("%s %s %u", to.name ?: "-", ip_text(to.ip).text, to.port).text);
	}
	return !excess.count;
}

static void test_network_within_the_ceiling_reaches_no_more(void **state UNUSED)
{
	static struct network_case cases[NETWORK_POLICIES];
	for (size_t i = 0; i < NETWORK_POLICIES; i++)
		make_network_case(&cases[i]);
	size_t passed = 0;
	for (size_t i = 0; i < NETWORK_POLICIES; i++) {
		assert_true(passes_network_check(&cases[i], &cases[i]));
		for (size_t j = 0; j < NETWORK_POLICIES; j++)
			passed += i != j && passes_network_check(&cases[i], &cases[j]);
	}
	print_message("%zu pairs passed the check\n", passed);
	assert_in_range(passed, NETWORK_POLICIES, NETWORK_POLICIES * NETWORK_POLICIES / 2);
	for (size_t i = 0; i < NETWORK_POLICIES; i++)
		policy_free(&cases[i].policy);
}

static const char *const files[] = {
	"a/file",           "a/.env",
	"a/key.pem",        "a/b/file",
	"a/b/.env",         "a/b/c/file",
	"a/b/c/key.pem",    "a/c/file",
	"a/.ssh/config",    "work/file",
	"work/b/file",      "work/.env",
	"work/.git/config", "work/.git/hooks/run",
};
static const char *const mounted[] = {"",       "a",         "a",    "a/b",  "a/b/c", "a/.env",
				      "a/.ssh", "a/key.pem", "link", "work", "work/b"};
static const char *const elsewhere[] = {"/m", "/m/b", "/m/b/c"};
static const char *const patterns[] = {"*.pem", "c", "b/file", "/b/c", "/m/b", "a/**/file", "c/", "/file"};
static const char *const lifted[] = {".env", "b/.env", ".ssh", "/.env"};

enum seen {
	SEEN_NOT,
	SEEN_READ_ONLY,
	SEEN_COPY_ON_WRITE,
	SEEN_WRITABLE,
};

struct file_case {
	Trapbox__Policy *policy;
	struct view view;
	enum seen seen[ARRAY_SIZE(files)];
};

static char top[] = "/tmp/trapbox-within-XXXXXX";
static char *data;
static struct file_id file_ids[ARRAY_SIZE(files)];

static int make_tree(void **state UNUSED)
{
	assert_non_null(mkdtemp(top));
	data = path_join(top, "data");
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		AUTO_FREE char *path = path_join(data, files[i]), *folder = path_parent(path);
		assert_int_equal(make_folders(folder, 0755), 0);
		AUTO_CLOSE int fd = creat(path, 0644);
		struct stat st;
		assert_int_equal(fstat(fd, &st), 0);
		file_ids[i] = file_id_of(&st);
	}
	AUTO_FREE char *state_folder = path_join(top, "state");
	return chdir(data) || symlink("a/b", "link") || chdir("work") ||
	       setenv("TRAPBOX_STATE", state_folder, 1) || setenv("HOME", "/home/nobody", 1) ||
	       setenv("PATH", "/usr/bin", 1);
}

static int remove_whole_tree(void **state UNUSED)
{
	free(data);
	return remove_tree(AT_FDCWD, top);
}

static void add_random_mount(Trapbox__Policy *policy)
{
	static const char *const kinds[] = {"ro", "ro", "rw", "cow", "tmp"};
	const char *kind = PICK(kinds);
	AUTO_FREE char *host = path_join(data, PICK(mounted));
	Trapbox__Mount mount = TRAPBOX__MOUNT__INIT;
	mount.host = host;
	mount.guest = random() % 3 ? host : (char *)PICK(elsewhere);
	struct policy_value value = {.text = streq(kind, "tmp") ? mount.guest : NULL, .message = &mount.base};
	policy_put(policy,
		   protobuf_c_message_descriptor_get_field_by_name(&trapbox__policy__descriptor, kind),
		   value);
}

static Trapbox__Policy *random_file_policy(void)
{
	Trapbox__Policy *policy = policy_new();
	policy->has_level = policy->has_no_workspace = true;
	policy->level = LEVEL_STRICT + random() % 4;
	policy->no_workspace = random() % 2;
	for (long count = 1 + random() % 3; count--;)
		add_random_mount(policy);
	if (random() % 2)
		put_text(policy, "hide", PICK(patterns));
	if (random() % 4 == 0)
		put_text(policy, "unhide", PICK(lifted));
	return policy;
}

static void note_file(struct file_case *made, const struct vfs_node *node)
{
	enum seen seen = node->mount->store ? SEEN_COPY_ON_WRITE : SEEN_WRITABLE;
	if (node->mount->read_only)
		seen = SEEN_READ_ONLY;
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		if (same_file(node->host, file_ids[i]))
			made->seen[i] = MAX(made->seen[i], seen);
}

static void explore(struct file_case *made, struct vfs_node *node)
{
	note_file(made, node);
	struct vfs_listing listing = {0};
	if (vfs_is_dir(node))
		assert_int_equal(vfs_list(node, &listing), 0);
	for (size_t offset = 0; offset < listing.entries.length;) {
		const struct dirent64 *entry = (const struct dirent64 *)(listing.entries.data + offset);
		struct vfs_node *child;
		if (!is_dot_or_dot_dot(entry->d_name) && vfs_lookup(node, entry->d_name, &child) == 0)
			explore(made, child);
		offset += entry->d_reclen;
	}
	buffer_free(&listing.entries);
}

/* False for a policy that cannot be mounted, such as one with a folder in the place of a file. */
static bool mount_and_explore(struct file_case *made)
{
	struct reactor reactor = REACTOR_INIT;
	struct sandbox sandbox;
	struct state state;
	assert_int_equal(state_open(&state, (struct state_names){0}, false), 0);
	wire_up();
	sandbox_init(&sandbox, &reactor, state.run_fd, VIEW_DEFAULT_ID, VIEW_DEFAULT_ID);
	int err = view_plan(&made->view, made->policy)
			  ?: state_open_stores(&state, &made->view.hidden)
			  ?: view_mount(&made->view, &sandbox, &state);
	const char *const starts[] = {data, elsewhere[0]};
	struct vfs_node *node;
	for (size_t i = 0; !err && i < ARRAY_SIZE(starts); i++)
		if (view_find_node(&sandbox.vfs, starts[i], &node) == 0)
			explore(made, node);
	sandbox_destroy(&sandbox);
	state_close(&state);
	reactor_destroy(&reactor);
	return !err;
}

static void free_file_case(struct file_case *made)
{
	view_free(&made->view);
	policy_free(&made->policy);
}

static bool passes_file_check(const struct file_case *own, const struct file_case *most)
{
	AUTO_STRINGS struct strings excess = {0};
	view_find_excess(&own->view, &most->view, &excess);
	for (size_t i = 0; !excess.count && i < ARRAY_SIZE(files); i++)
		if (own->seen[i] > most->seen[i])
			fail_with(own->policy, most->policy, files[i]);
	return !excess.count;
}

static void test_view_within_the_ceiling_shows_no_more(void **state UNUSED)
{
	static struct file_case cases[FILE_POLICIES];
	for (size_t i = 0; i < FILE_POLICIES;) {
		cases[i] = (struct file_case){.policy = random_file_policy()};
		if (mount_and_explore(&cases[i]))
			i++;
		else
			free_file_case(&cases[i]);
	}
	size_t passed = 0, files_seen = 0;
	for (size_t i = 0; i < FILE_POLICIES; i++) {
		assert_true(passes_file_check(&cases[i], &cases[i]));
		for (size_t j = 0; j < FILE_POLICIES; j++)
			passed += i != j && passes_file_check(&cases[i], &cases[j]);
		for (size_t j = 0; j < ARRAY_SIZE(files); j++)
			files_seen += cases[i].seen[j] != SEEN_NOT;
	}
	print_message("%zu pairs passed the check\n", passed);
	assert_in_range(passed, FILE_POLICIES, FILE_POLICIES * FILE_POLICIES / 2);
	assert_true(files_seen > FILE_POLICIES);
	for (size_t i = 0; i < FILE_POLICIES; i++)
		free_file_case(&cases[i]);
}

int main(int argc, char **argv)
{
	srandom(argc > 1 ? strtoul(argv[1], NULL, 10) : 1);
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_network_within_the_ceiling_reaches_no_more),
		cmocka_unit_test_setup_teardown(test_view_within_the_ceiling_shows_no_more, make_tree,
						remove_whole_tree),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
