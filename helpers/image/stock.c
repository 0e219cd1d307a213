#include "helpers/image/stock.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>

#include "base/message.h"
#include "base/outcome.h"

#define MAX_WORKERS 4
#define REDRAW_MS 100
#define BAR_WIDTH 20
#define WIPE_LINE "\r\033[K"

/* A process that gets one layer, checks it, and has it unpacked. */
struct worker {
	const struct blob *layer; /* NULL while it is idle */
	pid_t pid;
	int outcome;
	int blob; /* its size shows how much has come, and its offset how much the unpacker has read */
};

struct stocking {
	const struct image_cache *cache;
	struct source *source;
	int staging;
	const char *title;
	struct allowance *allowance;
	const struct blob *wanted[MAX_LAYERS], *finished[MAX_LAYERS];
	size_t wanted_count, started_count, finished_count;
	uint64_t wanted_bytes, finished_bytes;
	struct worker workers[MAX_WORKERS];
};

int blob_check(int fd, const struct blob *blob, const char *label)
{
	struct blob found;
	const int err = digest_of_file(fd, &found.digest, &found.size);
	if (err)
		return report_errno(err, "%s", label);
	if (found.size != blob->size)
		return report_error("%s has %lu bytes, and should have %lu", label, found.size, blob->size);
	return streq(found.digest.hex, blob->digest.hex)
		       ? 0
		       : report_error("%s has the digest " DIGEST_PREFIX "%s, and should have " DIGEST_PREFIX
				      "%s",
				      label, found.digest.hex, blob->digest.hex);
}

static _Noreturn void work(const struct stocking *stocking, const struct worker *worker, int folder, int out,
			   int outcome)
{
	struct strings said = {0};
	messages_divert(&said);
	const struct short_text label = layer_label(worker->layer);
	int err = stocking->source->copy(stocking->source, worker->layer, false, out)
			  ?: blob_check(out, worker->layer, label.text);
	err = err
		      ?: layer_unpack(&(struct unpack_order){worker->blob, folder, label.text,
							     stocking->allowance,
							     stocking->cache->tools.confine_unpacker});
	outcome_tell(outcome, err, &said);
	_exit(0);
}

static int start_worker(struct stocking *stocking, struct worker *worker)
{
	const struct blob *layer = stocking->wanted[stocking->started_count++];
	AUTO_CLOSE int folder =
		or_errno(mkdirat(stocking->staging, layer->digest.hex, 0700))
			?: or_errno(openat(stocking->staging, layer->digest.hex, O_PATH | O_CLOEXEC));
	AUTO_CLOSE int out =
		folder < 0
			? folder
			: or_errno(openat(folder, LAYER_BLOB, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0400));
	int ends[2] = {-1, -1};
	const int blob = out < 0 ? out : reopen_fd(out, O_RDONLY),
		  err = blob < 0 ? blob : or_errno(pipe2(ends, O_CLOEXEC));
	AUTO_CLOSE int theirs = ends[1];
	*worker = (struct worker){layer, 0, ends[0], blob};
	worker->pid = err ?: fork_mortal("trapbox-pull");
	if (!worker->pid)
		work(stocking, worker, folder, out, theirs);
	return worker->pid < 0 ? report_errno(worker->pid, "%s", layer_label(layer).text) : 0;
}

static void end_worker(struct worker *worker)
{
	if (!TAKE(worker->layer))
		return;
	end_child(&worker->pid);
	close_fd(&worker->outcome);
	close_fd(&worker->blob);
}

static void draw_bar(const struct stocking *stocking)
{
	uint64_t come = stocking->finished_bytes, unpacked = come;
	for (const struct worker *worker = stocking->workers; worker < stocking->workers + MAX_WORKERS;
	     worker++) {
		struct stat st;
		if (worker->layer && fstat(worker->blob, &st) == 0) {
			come += MIN((uint64_t)st.st_size, worker->layer->size);
			unpacked += MIN((uint64_t)lseek(worker->blob, 0, SEEK_CUR), worker->layer->size);
		}
	}
	const uint64_t percent = (come + unpacked) * 50 / MAX(stocking->wanted_bytes, 1);
	char bar[BAR_WIDTH + 1] = "";
	memset(memset(bar, ' ', BAR_WIDTH), '=', percent * BAR_WIDTH / 100);
	AUTO_BUFFER struct buffer line = {0};
	buffer_printf(&line, "[%s] %3lu%%  %.1f of %.1f MB, %zu of %zu layers  ", bar, percent,
		      (double)come / 1e6, (double)stocking->wanted_bytes / 1e6, stocking->finished_count,
		      stocking->wanted_count);
	buffer_add_escaped(&line, stocking->title);
	struct winsize window = {0};
	ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
	dprintf(STDERR_FILENO, WIPE_LINE "%.*s", (window.ws_col ?: 80) - 1, line.data);
}

static int await_workers(struct stocking *stocking)
{
	struct pollfd fds[MAX_WORKERS];
	for (size_t i = 0; i < MAX_WORKERS; i++)
		fds[i] = (struct pollfd){stocking->workers[i].layer ? stocking->workers[i].outcome : -1,
					 POLLIN, 0};
	if (stocking->title)
		draw_bar(stocking);
	const int ready = or_errno(poll(fds, MAX_WORKERS, stocking->title ? REDRAW_MS : -1));
	if (ready && stocking->title)
		dprintf(STDERR_FILENO, WIPE_LINE);
	if (ready < 0 && ready != -EINTR)
		return report_errno(ready, "waiting for the layers");
	for (size_t i = 0; i < MAX_WORKERS; i++) {
		struct worker *worker = &stocking->workers[i];
		const int err = fds[i].revents ? outcome_hear(worker->outcome, "gets a layer") : 0;
		if (err)
			return err;
		if (!fds[i].revents)
			continue;
		stocking->finished[stocking->finished_count++] = worker->layer;
		stocking->finished_bytes += worker->layer->size;
		end_worker(worker);
	}
	return 0;
}

static int run_workers(struct stocking *stocking)
{
	int err = 0;
	while (!err && stocking->finished_count < stocking->wanted_count) {
		for (size_t i = 0;
		     !err && i < MAX_WORKERS && stocking->started_count < stocking->wanted_count; i++)
			err = stocking->workers[i].layer ? 0 : start_worker(stocking, &stocking->workers[i]);
		err = err ?: await_workers(stocking);
	}
	for (size_t i = 0; i < MAX_WORKERS; i++)
		end_worker(&stocking->workers[i]);
	return err;
}

static void list_wanted(struct stocking *stocking, const struct image_manifest *manifest)
{
	for (const struct blob *layer = manifest->layers; layer < manifest->layers + manifest->layer_count;
	     layer++) {
		AUTO_CLOSE int folder = image_cache_folder(stocking->cache, LAYERS_FOLDER, &layer->digest);
		const struct blob *first = manifest->layers;
		while (!streq(first->digest.hex, layer->digest.hex))
			first++;
		if (folder < 0 && first == layer) {
			stocking->wanted[stocking->wanted_count++] = layer;
			stocking->wanted_bytes += layer->size;
		}
	}
}

static int keep_finished(const struct stocking *stocking)
{
	int err = stocking->finished_count ? or_errno(syncfs(stocking->cache->fd)) : 0;
	for (size_t i = 0; !err && i < stocking->finished_count; i++)
		err = image_cache_take(stocking->cache, stocking->staging, stocking->finished[i]->digest.hex,
				       LAYERS_FOLDER, &stocking->finished[i]->digest);
	return err ? report_errno(err, "putting a layer in %s", stocking->cache->path) : 0;
}

int stock_layers(const struct image_cache *cache, struct source *source,
		 const struct image_manifest *manifest, int staging, const char *title)
{
	struct stocking stocking = {cache, source, staging, .title = title};
	struct statvfs disk;
	list_wanted(&stocking, manifest);
	if (fstatvfs(cache->fd, &disk) == 0 && disk.f_blocks &&
	    disk.f_bavail * disk.f_frsize < stocking.wanted_bytes)
		return report_error("the image has %lu MiB of layers, and %s has room for only %lu",
				    stocking.wanted_bytes >> 20, cache->path,
				    disk.f_bavail * disk.f_frsize >> 20);
	stocking.allowance = mmap(NULL, sizeof(struct allowance), PROT_READ | PROT_WRITE,
				  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (stocking.allowance == MAP_FAILED)
		out_of_memory();
	*stocking.allowance = whole_allowance(cache);
	const int err = run_workers(&stocking), keeping_err = keep_finished(&stocking);
	munmap(stocking.allowance, sizeof(struct allowance));
	return err ?: keeping_err;
}
