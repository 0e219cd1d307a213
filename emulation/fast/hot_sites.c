/*
 * Call sites outside libc and ld.so, as in a static or Go program, are found by their traps, and rewritten in
 * the memory of that one process. All that is read here is the guest's, and so is all that is written.
 */
#include <elf.h>
#include <stdio.h>

#include "emulation/core/memory.h"
#include "emulation/fast/fast_path.h"
#include "emulation/measure/stats.h"

/* Rewriting one costs about as much. */
#define TRAPS_BEFORE_REWRITING 8
#define MAX_MAPS_BYTES (1 << 20)
#define MAX_SEGMENTS 32

#define FOR_EACH_HOT_SITE(hot, process)                                 \
	for (struct hot_site *hot = fast_process(process)->sites.items; \
	     hot < fast_process(process)->sites.items + fast_process(process)->sites.count; hot++)

void hot_sites_note_trap(const struct call *call)
{
	const struct loader_file *loader = &sandbox_of(call)->loader;
	struct hot_sites *sites = &fast_process(call->task->process)->sites;
	if (!call->address || call->address - loader->address < loader->bytes ||
	    !call_is_served(call->number) || fast_process(call->task->process)->is_inspected)
		return;
	struct hot_site *hot = sites->items;
	while (hot < sites->items + sites->count && hot->site.syscall != call->address)
		hot++;
	if (hot == sites->items + MAX_HOT_SITES)
		return;
	if (hot == sites->items + sites->count)
		sites->items[sites->count++] = (struct hot_site){.site.syscall = call->address};
	hot->site.number = call->number;
	if (hot->is_settled || ++hot->traps % TRAPS_BEFORE_REWRITING)
		return;
	hot->is_settled = is_rewritten_site(call->task, call->address);
	fast_task(call->task)->has_site_to_rewrite = !hot->is_settled;
	if (!hot->is_settled)
		call->transport->interrupt(call);
}

struct mapping {
	uint64_t start, end, offset, inode;
	uint64_t headers; /* where the start of the same file is */
};

static bool find_code_mapping(const struct task *task, uint64_t address, struct mapping *found)
{
	AUTO_BUFFER struct buffer maps = {0};
	if (read_file_at(AT_FDCWD, short_printf("/proc/%d/maps", task->tid).text, &maps, MAX_MAPS_BYTES) ||
	    !maps.length)
		return false;
	struct mapping first = {0};
	char *rest, rights[5];
	for (char *line = strtok_r(maps.data, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		// NOLINTNEXTLINE(cert-err34-c): the kernel wrote it
		if (sscanf(line, "%lx-%lx %4s %lx %*s %lu", &found->start, &found->end, rights,
			   &found->offset, &found->inode) != 5)
			return false;
		first = found->offset ? first : *found;
		found->headers = first.start;
		if (address < found->end)
			return address >= found->start && streq(rights, "r-xp") && found->inode &&
			       found->inode == first.inode &&
			       !is_rewritten_image(fast_path_of(task->sandbox), found->inode);
	}
	return false;
}

/* The rest of its last page is never run or read. 0 if that is not in this mapping. */
static uint64_t find_end_of_code(const struct task *task, const struct mapping *code)
{
	Elf64_Ehdr file;
	Elf64_Phdr segments[MAX_SEGMENTS];
	if (task_read(task, code->headers, &file, sizeof(file)) ||
	    memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_phnum > MAX_SEGMENTS ||
	    task_read(task, code->headers + file.e_phoff, segments, file.e_phnum * sizeof(*segments)))
		return 0;
	uint64_t end = 0;
	for (const Elf64_Phdr *segment = segments; segment < segments + file.e_phnum; segment++) {
		const uint64_t its_end = code->start + segment->p_offset + segment->p_memsz - code->offset;
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) && its_end > code->start &&
		    roundup(its_end, page_bytes()) == code->end)
			end = MAX(end, its_end);
	}
	return end;
}

static uint64_t find_room(const struct task *task, uint64_t address)
{
	struct mapping code;
	const uint64_t end = find_code_mapping(task, address, &code) ? find_end_of_code(task, &code) : 0;
	if (!end)
		return 0;
	uint64_t lowest = code.end;
	FOR_EACH_HOT_SITE(other, task->process)
	if (other->site.stub >= end && other->site.stub < lowest)
		lowest = other->site.stub;
	return lowest - end >= MAX_STUB_BYTES ? lowest - MAX_STUB_BYTES : 0;
}

/* Gives the reason if it cannot. */
static const char *rewrite(struct task *task, struct site *site)
{
	const struct fast_path *fast = fast_path_of(task->sandbox);
	uint8_t code[2 * SITE_REACH];
	struct site planned = *site;
	if (task_read(task, site->syscall - SITE_REACH, code, sizeof(code)) ||
	    !site_find(code + SITE_REACH, &planned))
		return "one of its call sites has instructions that cannot be moved";
	struct patch patches[3];
	planned.stub = find_room(task, site->syscall);
	const size_t count =
		planned.stub ? site_make_patches(code + SITE_REACH, &planned,
						 task->sandbox->loader.address + fast->layout.entry, patches)
			     : 0;
	if (!count)
		return "there is no room for a stub after its code";
	/* So that none runs an instruction that is half written. Each stops before it runs another. */
	for (const struct task *other = task->process->threads; other; other = other->next_thread)
		if (other != task)
			THE_HOOK(interrupt, other);
	for (size_t i = 0; i < count; i++)
		if (touches_table(patches[i].address, patches[i].size) ||
		    !THE_HOOK(write_code, task, patches[i].address, patches[i].bytes, patches[i].size))
			return "the host does not let its code be changed";
	*site = planned;
	return NULL;
}

/* The other would not know where the stubs are. */
static bool shares_memory(const struct process *own)
{
	FOR_EACH_PROCESS(process, own->sandbox)
		if (process != own && process->threads && process->memory_id == own->memory_id)
			return true;
	return false;
}

void hot_sites_rewrite(struct task *task)
{
	if (!fast_task(task)->has_site_to_rewrite || fast_process(task->process)->is_inspected)
		return;
	fast_task(task)->has_site_to_rewrite = false;
	FOR_EACH_HOT_SITE(hot, task->process)
	{
		if (hot->is_settled || hot->traps < TRAPS_BEFORE_REWRITING || shares_memory(task->process))
			continue;
		hot->is_settled = true;
		const char *reason = rewrite(task, &hot->site);
		if (reason)
			stats_note_unserved(task->process, reason);
	}
}

/* The library may have been unloaded. */
static bool read_stub(const struct task *task, const struct site *site, uint8_t stub[MAX_STUB_BYTES])
{
	return site->stub && task_read(task, site->stub, stub, MAX_STUB_BYTES) == 0 && is_stub_of(stub, site);
}

void hot_sites_restore(const struct task *task)
{
	uint8_t stub[MAX_STUB_BYTES];
	FOR_EACH_HOT_SITE(hot, task->process)
	{
		if (!read_stub(task, &hot->site, stub))
			continue;
		const struct patch patch = site_make_restoring_patch(stub, &hot->site);
		THE_HOOK(write_code, task, patch.address, patch.bytes, patch.size);
	}
}

bool leave_hot_stub(const struct task *task, registers *values)
{
	uint8_t stub[MAX_STUB_BYTES];
	FOR_EACH_HOT_SITE(hot, task->process)
	{
		registers left = *values;
		if (!hot->site.stub || !leave_stub_of(task, &hot->site, true, &left) ||
		    !read_stub(task, &hot->site, stub))
			continue;
		*values = left;
		return true;
	}
	return false;
}
