/* Real git makes the sides of each merge, and judges the result. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/files.h"
#include "vfs/git/merge/bookkeeping.h"

#define MAX_BYTES (1 << 20)
#define COMMIT "git commit -q --allow-empty -m "

static char scratch[] = "/tmp/trapbox-git-XXXXXX";

/* Returns what the script prints, until the next call. */
static const char *run(const char *folder, const char *script)
{
	static struct buffer output;
	buffer_free(&output);
	AUTO_FREE char *command = xprintf("set -e; cd %s/%s; %s", scratch, folder, script);
	FILE *pipe = popen(command, "r"); // NOLINT(cert-env33-c)
	assert_non_null(pipe);
	assert_int_equal(read_to_end(fileno(pipe), &output, MAX_BYTES), 0);
	if (pclose(pipe))
		fail_msg("failed: %s", script);
	return buffer_text(&output);
}

static int read_from(const char *side, const char *name, struct buffer *out)
{
	AUTO_FREE char *path = xprintf("%s/%s/.git/%s", scratch, side, name);
	return read_file_at(AT_FDCWD, path, out, MAX_BYTES);
}

static int read_sibling(UNUSED void *context, const char *name, struct buffer *out)
{
	return read_from("ours", name, out) ? read_from("theirs", name, out) : 0;
}

/* Makes the repository "base", and two copies that go their own ways. */
static void diverge(const char *base, const char *ours, const char *theirs)
{
	run("", "rm -rf base ours theirs; git init -q --template= -b main base");
	run("base", base);
	run("", "cp -a base ours; cp -a base theirs");
	run("ours", ours);
	run("theirs", theirs);
}

/* Leaves the result in "theirs", as apply would. */
static enum git_merge_result merge(const char *name)
{
	AUTO_BUFFER struct buffer base = {0}, ours = {0}, theirs = {0}, merged = {0}, again = {0};
	read_from("base", name, &base);
	read_from("ours", name, &ours);
	read_from("theirs", name, &theirs);
	AUTO_FREE char *path = xprintf("%s/theirs/.git/%s", scratch, name);
	struct stat st = {0};
	stat(path, &st);
	struct git_merge sides = {st.st_mtime, &base, &ours, &theirs, .read_sibling = read_sibling};
	enum git_file kind = git_file_kind(path, NULL);
	enum git_merge_result result = git_merge_file(kind, &sides, &merged);
	assert_int_equal(merged.length != 0, result == GIT_MERGE_MADE);
	if (result != GIT_MERGE_MADE)
		return result;
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	assert_int_equal(write_all(fd, merged.data, merged.length), 0);
	sides.theirs = &merged;
	assert_int_equal(git_merge_file(kind, &sides, &again), GIT_MERGE_THEIRS);
	run("", "cp -Rf ours/.git/objects theirs/.git");
	/* This tests the index's checksum and order too. It faults even git's own sparse ones. */
	run("theirs", "test -e .git/info/sparse-checkout || git fsck --no-dangling --no-progress");
	return result;
}

static const char *staged(void)
{
	return run("theirs", "git ls-files -vs | while read -r tag mode id stage path; do "
			     "echo $tag $mode $stage $path $(git cat-file blob $id); done");
}

static void index_gets_the_changes_of_both(UNUSED void **state)
{
	static const char *const forms[] = {
		"git init -q",
		"git config index.version 4",
		"git config core.splitIndex true; git config splitIndex.maxPercentChange 100",
		"git config core.splitIndex true; git config splitIndex.maxPercentChange 0",
		"rm -r .git; git init -q -b main --object-format=sha256; git config core.untrackedCache true",
	};
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		AUTO_FREE char *base =
			xprintf("%s; for f in a b c d e f g h; do echo 0 >$f; done; git add .; " COMMIT "0",
				forms[i]);
		diverge(base,
			"echo 1 | tee a c new >/dev/null; chmod +x f; git add .; git rm -q d; touch later; "
			"git add -N later; git update-index --skip-worktree g; "
			"git update-index --assume-unchanged h",
			"echo 2 | tee b c d other >/dev/null; git add .; git rm -q e; " COMMIT "2");
		assert_int_equal(merge("index"), GIT_MERGE_MADE);
		run("theirs", "rm -f .git/sharedindex.*");
		assert_string_equal(staged(),
				    "H 100644 0 a 1\nH 100644 0 b 2\nH 100644 0 c 1\nH 100755 0 f 0\n"
				    "S 100644 0 g 0\nh 100644 0 h 0\nH 100644 0 later\n"
				    "H 100644 0 new 1\nH 100644 0 other 2\n");
		assert_string_equal(run("theirs", "git diff --cached --name-only"), "a\nc\nd\nf\nnew\n");
	}
}

static void long_paths_survive_in_version_4(UNUSED void **state)
{
	diverge("git config index.version 4; touch $(printf %0200d 1) z; git add .; " COMMIT "0",
		"touch y; git add y", "git status -s");
	assert_int_equal(merge("index"), GIT_MERGE_MADE);
	assert_string_equal(run("theirs", "git diff --cached --name-only"), "y\n");
}

static void refreshed_index_adds_nothing(UNUSED void **state)
{
	diverge("echo 0 >a; git add a", "touch -d yesterday a; git status -s; git update-index --split-index",
		"echo 2 >a; git add a");
	assert_int_equal(merge("index"), GIT_MERGE_THEIRS);
}

static void first_index_has_no_base(UNUSED void **state)
{
	diverge(COMMIT "0; rm -f .git/index", "echo 1 >a; git add a", "echo 2 >b; git add b");
	assert_int_equal(merge("index"), GIT_MERGE_MADE);
	assert_string_equal(staged(), "H 100644 0 a 1\nH 100644 0 b 2\n");
}

static void our_file_or_folder_displaces_theirs(UNUSED void **state)
{
	diverge(COMMIT "0", "mkdir b; echo 1 | tee a b/f; git add .",
		"mkdir -p a/deep; echo 2 | tee a/deep/f a.c b b.c; git add .");
	assert_int_equal(merge("index"), GIT_MERGE_MADE);
	assert_string_equal(staged(),
			    "H 100644 0 a 1\nH 100644 0 a.c 2\nH 100644 0 b.c 2\nH 100644 0 b/f 1\n");
	run("theirs", "git write-tree");
}

static void stages_of_a_path_go_together(UNUSED void **state)
{
	diverge("echo 0 >a; git add a; " COMMIT "0; git checkout -qb side; echo s >a; " COMMIT
		"s a; git checkout -q main; echo m >a; " COMMIT "m a",
		"! git merge side", "echo 2 | tee a b; git add .");
	assert_int_equal(merge("index"), GIT_MERGE_MADE);
	assert_string_equal(staged(), "M 100644 1 a 0\nM 100644 2 a m\nM 100644 3 a s\nH 100644 0 b 2\n");
}

static void racily_clean_file_stays_modified(UNUSED void **state)
{
	diverge("git config core.trustctime false; " COMMIT "0", "touch b; git add b",
		"echo 1 >a; touch -d @1000000000 a; git add a; echo 2 >a; touch -d @1000000000 a .git/index");
	assert_int_equal(merge("index"), GIT_MERGE_MADE);
	assert_string_equal(run("theirs", "git diff --name-only a"), "a\n");
}

static void sparse_index_merges_unless_trees_are_needed(UNUSED void **state)
{
	const char *base = "mkdir in out; echo 0 | tee in/a out/a out/b; git add .; " COMMIT
			   "0; git checkout -qb side; echo 2 >out/a; " COMMIT
			   "2 out; git checkout -q main; git sparse-checkout set --sparse-index in";
	diverge(base, "echo 1 >in/a; git add in", "git merge -q side");
	assert_int_equal(merge("index"), GIT_MERGE_MADE);
	assert_string_equal(run("theirs", "git ls-files --sparse"), "in/a\nout/\n");
	assert_string_equal(staged(), "H 100644 0 in/a 1\nS 100644 0 out/a 2\nS 100644 0 out/b 0\n");
	diverge(base, "git sparse-checkout add out", "git merge -q side");
	assert_int_equal(merge("index"), GIT_MERGE_FAILED);
}

static void damaged_index_is_not_merged(UNUSED void **state)
{
	static const char *const damages[] = {"truncate -s 0 .git/index", "truncate -s 90 .git/index",
					      "git update-index --split-index; rm .git/sharedindex.*"};
	for (size_t i = 0; i < ARRAY_SIZE(damages); i++) {
		diverge("touch a b; git add .", damages[i], "git rm -qf a");
		assert_int_equal(merge("index"), GIT_MERGE_FAILED);
	}
}

static void reflog_gets_our_new_lines(UNUSED void **state)
{
	diverge(COMMIT "a; " COMMIT "b; git reset -q", "git reset -q; " COMMIT "ours",
		"git reflog delete --rewrite HEAD@{2}; " COMMIT "theirs");
	assert_int_equal(merge("logs/HEAD"), GIT_MERGE_MADE);
	assert_string_equal(run("theirs", "git reflog --format=%gs"),
			    "commit: ours\nreset: moving to HEAD\ncommit: theirs\nreset: moving to HEAD\n"
			    "commit: b\n");
	diverge(COMMIT "a; " COMMIT "b", "git reflog delete --rewrite HEAD@{1}", COMMIT "theirs");
	assert_int_equal(merge("logs/HEAD"), GIT_MERGE_THEIRS);
	run("ours", "echo text >>.git/logs/HEAD");
	assert_int_equal(merge("logs/HEAD"), GIT_MERGE_FAILED);
}

#define PACK "; git pack-refs --all"
#define BRANCHES COMMIT "1; " COMMIT "2; " COMMIT "3; for b in a b c d; do git branch $b; done" PACK

static void packed_refs_merge_by_ref(UNUSED void **state)
{
	diverge(BRANCHES, "git branch -f a @~; git branch -D c; git tag -m note v @~2" PACK,
		"git branch -f b @~2; git branch -D d; git branch a-new" PACK);
	assert_int_equal(merge("packed-refs"), GIT_MERGE_MADE);
	assert_string_equal(run("theirs", "git for-each-ref --format='%(refname:short) %(subject)'"),
			    "a 2\na-new 3\nb 1\nmain 3\nv note\n");
	run("theirs", "git show-ref -d | grep -F 'v^{}'; cp .git/packed-refs before" PACK
		      "; cmp before .git/packed-refs");
	diverge(BRANCHES, "git branch -f a @~" PACK, "git branch -f a @~; git branch e" PACK);
	assert_int_equal(merge("packed-refs"), GIT_MERGE_THEIRS);
	diverge(BRANCHES, "git branch -D a", "git branch -f a @~" PACK);
	assert_int_equal(merge("packed-refs"), GIT_MERGE_THEIRS);
}

static void packed_refs_that_disagree_are_not_merged(UNUSED void **state)
{
	static const char *const ours[] = {"git branch -f a @~2" PACK, "git branch e/f" PACK,
					   "echo text >>.git/packed-refs"};
	for (size_t i = 0; i < ARRAY_SIZE(ours); i++) {
		diverge(BRANCHES, ours[i], "git branch -f a @~; git branch e; git branch e-1" PACK);
		assert_int_equal(merge("packed-refs"), GIT_MERGE_FAILED);
	}
}

static void files_are_known_by_their_place(UNUSED void **state)
{
	static const struct {
		const char *path;
		enum git_file kind;
	} cases[] = {
		{"main/index", GIT_FILE_ORDINARY},
		{"main/logs/HEAD", GIT_FILE_ORDINARY},
		{"main/objects/ab/cd", GIT_FILE_ORDINARY},
		{"main/worktrees/far/index", GIT_FILE_ORDINARY},
		{"main/.git", GIT_FILE_ORDINARY},
		{"main/.git/HEAD", GIT_FILE_HEAD},
		{"main/.git/index.lock", GIT_FILE_ORDINARY},
		{"main/.git/refs/heads/index", GIT_FILE_BRANCH},
		{"main/.git/refs/heads/index.lock", GIT_FILE_ORDINARY},
		{"main/.git/objects/info/alternates", GIT_FILE_ORDINARY},
		{"main/.git/objects/ab/tmp_obj_a", GIT_FILE_ORDINARY},
		{"main/.git/objects/pack/pack-0a.keep", GIT_FILE_ORDINARY},
		{"main/.git/worktrees", GIT_FILE_ORDINARY},
		{"main/.git/worktrees/gone/HEAD", GIT_FILE_HEAD},
		{"main/.git/index", GIT_FILE_INDEX},
		{"main/.git/modules/lib/objects/index", GIT_FILE_INDEX},
		{"main/.git/worktrees/near/index", GIT_FILE_INDEX},
		{"main/.git/logs/refs/heads/index", GIT_FILE_REFLOG},
		{"main/.git/worktrees/near/logs/HEAD", GIT_FILE_REFLOG},
		{"bare/packed-refs", GIT_FILE_PACKED_REFS},
		{"main/.git/COMMIT_EDITMSG", GIT_FILE_SCRATCH},
		{"main/.git/sharedindex.0a", GIT_FILE_SCRATCH},
		{"bare/objects/pack/multi-pack-index-0a.bitmap", GIT_FILE_SCRATCH},
		{"bare/objects/ab", GIT_FILE_OBJECT},
		{"bare/objects/ab/cdef", GIT_FILE_OBJECT},
		{"bare/objects/pack/pack-0a.idx", GIT_FILE_OBJECT},
		{"main/.git/worktrees/far", GIT_FILE_OTHER_WORKTREE},
		{"main/.git/worktrees/far/index", GIT_FILE_OTHER_WORKTREE},
	};
	run("", "git init -q --bare bare; git init -q main; cd main; " COMMIT "0; "
		"git init -q --bare .git/modules/lib/objects; "
		"for tree in near ../far ../gone; do git worktree add -q $tree; done; rm -r ../gone");
	AUTO_STRINGS struct strings mounts = {0};
	strings_add_owned(&mounts, path_join(scratch, "main"));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_FREE char *path = path_join(scratch, cases[i].path);
		if (git_file_kind(path, &mounts) != cases[i].kind)
			fail_msg("%s is of kind %d", cases[i].path, git_file_kind(path, &mounts));
		assert_int_not_equal(git_file_kind(path, NULL), GIT_FILE_OTHER_WORKTREE);
	}
}

static int set_up(UNUSED void **state)
{
	/* A GIT_DIR from a hook would send git to the developer's own repository. */
	AUTO_FREE char *path = xstrdup(getenv("PATH") ?: "/usr/bin:/bin");
	if (!mkdtemp(scratch) || clearenv())
		return -1;
	setenv("PATH", path, true);
	setenv("HOME", scratch, true);
	setenv("GIT_CONFIG_NOSYSTEM", "1", true);
	setenv("GIT_COMMITTER_DATE", "@2000000000 +0000", true);
	run("", "git config --global user.name T; git config --global user.email t@example.org");
	return 0;
}

static int tear_down(UNUSED void **state)
{
	return remove_tree(AT_FDCWD, scratch);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(index_gets_the_changes_of_both),
		cmocka_unit_test(long_paths_survive_in_version_4),
		cmocka_unit_test(refreshed_index_adds_nothing),
		cmocka_unit_test(first_index_has_no_base),
		cmocka_unit_test(our_file_or_folder_displaces_theirs),
		cmocka_unit_test(stages_of_a_path_go_together),
		cmocka_unit_test(racily_clean_file_stays_modified),
		cmocka_unit_test(sparse_index_merges_unless_trees_are_needed),
		cmocka_unit_test(damaged_index_is_not_merged),
		cmocka_unit_test(reflog_gets_our_new_lines),
		cmocka_unit_test(packed_refs_merge_by_ref),
		cmocka_unit_test(packed_refs_that_disagree_are_not_merged),
		cmocka_unit_test(files_are_known_by_their_place),
	};
	return cmocka_run_group_tests(tests, set_up, tear_down);
}
