#include "vfs/review/diff.h"

#include "vfs/review/risk.h"

void granted_mounts_free(struct granted_mounts *granted)
{
	strings_free(&granted->projects);
	strings_free(&granted->images);
}

void granted_mounts_add(struct granted_mounts *granted, enum layer_role role, const char *host_path)
{
	struct strings *paths = role == LAYER_IMAGE ? &granted->images : &granted->projects;
	if (role != LAYER_PRIVATE && !strings_contain(paths, host_path))
		strings_add(paths, host_path);
}

bool granted_mounts_have(const struct granted_mounts *granted, const struct layer_spec *spec)
{
	if (!granted)
		return true;
	return spec->role == LAYER_IMAGE ? strings_contain(&granted->images, spec->host_path)
					 : (spec->flags & LAYER_HIDES_SECRETS) &&
						   strings_contain(&granted->projects, spec->host_path);
}

static const struct layer *same_layer_in(const struct store *store, const struct layer *wanted)
{
	for (const struct layer *layer = store ? store->layers : NULL; layer; layer = layer->next)
		if (layer_is_of_same_mount(&layer->spec, &wanted->spec))
			return layer;
	return NULL;
}

static int add_tree(struct diff *diff, const struct layer *after, const struct layer *before)
{
	const struct diff_scope *scope = &diff->scope;
	const struct layer *layer = after ?: before;
	if (layer->spec.role == LAYER_PRIVATE || !*layer->spec.host_path ||
	    !granted_mounts_have(scope->granted, &layer->spec) ||
	    (scope->is_to_apply && scope->hidden->state_path &&
	     path_below(layer->spec.host_path, scope->hidden->state_path)) ||
	    (scope->only_mounted && after && !after->top->user))
		return 0;
	struct diff_tree *tree = NEW(struct diff_tree);
	LL_APPEND(diff->trees, tree);
	const char *top = layer->spec.host_path;
	tree->spec = &layer->spec;
	tree->after = (struct file_view){&tree->host, scope->store, after, NULL};
	tree->before = (struct file_view){&tree->host, scope->since, before, NULL};
	tree->top_length = streq(top, "/") ? 0 : strlen(top);
	int err = host_files_open(&tree->host, &layer->spec, scope->hidden);
	tree->host.tree.store = scope->store;
	if (err || ((layer->top->attr.st_mode ^ tree->host.top.mode) & S_IFMT))
		return err ?: host_tree_report(-ESTALE, top);
	if (scope->depth == DIFF_TO_REVIEW && !layer_is_of_cached_image(tree->spec))
		tree->is_work_tree = list_paths_run_by_host(top, &tree->run_by_host);
	tree->first = diff->count;
	err = diff_walk(diff, tree, &tree->before);
	tree->end = diff->count;
	return err;
}

int diff_compute(struct diff *diff, const struct diff_scope *scope)
{
	*diff = (struct diff){.scope = *scope};
	int err = 0;
	FOR_EACH_LAYER(layer, scope->store)
		err = err ?: add_tree(diff, layer, same_layer_in(scope->since, layer));
	for (const struct layer *layer = scope->since ? scope->since->layers : NULL; layer;
	     layer = layer->next)
		err = err ?: same_layer_in(scope->store, layer) ? 0 : add_tree(diff, NULL, layer);
	if (!err)
		diff_judge(diff);
	return err;
}

void diff_free(struct diff *diff)
{
	FOR_EACH_CHANGE(change, diff) {
		free(change->path);
		file_free(&change->after);
		file_free(&change->before);
	}
	free(diff->changes);
	for (struct diff_tree *tree = diff->trees, *next; tree; tree = next) {
		next = tree->next;
		host_files_close(&tree->host);
		strings_free(&tree->run_by_host);
		free(tree->project);
		free(tree);
	}
	*diff = (struct diff){0};
}

static int rank_of(char letter)
{
	return letter == '/' ? 1 : letter ? (unsigned char)letter + 1 : 0;
}

/* As strcmp(), but a folder is followed at once by all that is in it. */
static int path_order(const char *a, const char *b)
{
	while (*a && *a == *b) {
		a++;
		b++;
	}
	return rank_of(*a) - rank_of(*b);
}

/* The first change that is not before `path`, or with `passes_below`, not below it either. */
static size_t search(const struct diff *diff, const struct diff_tree *tree, const char *path,
		     bool passes_below)
{
	size_t low = tree->first, high = tree->end;
	while (low < high) {
		const size_t middle = low + (high - low) / 2;
		const char *there = change_relative_path(&diff->changes[middle]);
		if (path_order(there, path) < 0 || (passes_below && (!*path || path_below(there, path))))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct change *diff_find(const struct diff *diff, const struct diff_tree *tree, const char *path)
{
	const size_t i = search(diff, tree, path, false);
	return i < tree->end && streq(change_relative_path(&diff->changes[i]), path) ? &diff->changes[i]
										     : NULL;
}

size_t diff_range(const struct diff *diff, const struct diff_tree *tree, const char *path, size_t *first)
{
	const char *top = layer_shown_path(tree->spec);
	const char *below = path_below(top, path)   ? ""
			    : path_below(path, top) ? path + (streq(top, "/") ? 0 : tree->top_length)
						    : NULL;
	*first = below ? search(diff, tree, below, false) : 0;
	return below ? search(diff, tree, below, true) : 0;
}

void diff_ask_for(struct diff *diff, const struct strings *paths)
{
	FOR_EACH_CHANGE(change, diff)
		change->is_asked_for = !paths->count;
	FOR_EACH_TREE(tree, diff)
		for (size_t i = 0, first; i < paths->count; i++) {
			const size_t end = diff_range(diff, tree, paths->items[i], &first);
			if (first < end && diff->changes[first].is_asked_for)
				continue;
			while (first < end)
				diff->changes[first++].is_asked_for = true;
		}
}
