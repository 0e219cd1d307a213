#include <linux/mman.h>

#include "guest/guest.h"

static unsigned long page_down(unsigned long address, unsigned long page)
{
	return address & ~(page - 1);
}

static unsigned long page_up(unsigned long address, unsigned long page)
{
	return page_down(address + page - 1, page);
}

/* If the program was linked for smaller pages, mmap refuses this. */
static unsigned long offset_of(const Elf64_Phdr *segment, unsigned long page)
{
	return segment->p_offset - segment->p_vaddr % page;
}

static int protection_of(const struct planned_image *image, const Elf64_Phdr *segment)
{
	return (segment->p_flags & PF_R ? PROT_READ : 0) | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
	       (segment->p_flags & PF_X ? PROT_EXEC | image->code_protection : 0);
}

static long map_segment(const struct planned_image *image, const Elf64_Phdr *segment, unsigned long bias,
			unsigned long page, bool file_is_mapped)
{
	unsigned long start = bias + segment->p_vaddr, file_end = start + segment->p_filesz;
	unsigned long zeros = segment->p_filesz ? page_up(file_end, page) : page_down(start, page);
	unsigned long end = page_up(start + segment->p_memsz, page);
	long result = 0;
	if (segment->p_filesz && !file_is_mapped)
		result = SYSCALL(mmap, page_down(start, page), zeros - page_down(start, page),
				 protection_of(image, segment), MAP_PRIVATE | MAP_FIXED, image->fd,
				 offset_of(segment, page));
	if (result < 0 || segment->p_memsz == segment->p_filesz)
		return result;
	if (segment->p_filesz && (segment->p_flags & PF_W))
		memset((void *)file_end, 0, zeros - file_end);
	if (end <= zeros)
		return 0;
	return SYSCALL(mmap, zeros, end - zeros, PROT_READ | PROT_WRITE | protection_of(image, segment),
		       MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS, -1, 0);
}

static long reserve_aligned(unsigned long size, unsigned long alignment)
{
	long start = SYSCALL(mmap, 0, size + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (start < 0)
		return start;
	unsigned long aligned = (start + alignment - 1) & ~(alignment - 1);
	SYSCALL(munmap, start, aligned - start);
	SYSCALL(munmap, aligned + size, start + alignment - aligned);
	return (long)aligned;
}

long map_image(const struct planned_image *image, const Elf64_Phdr *segments, unsigned long page)
{
	unsigned long low = page_down(segments[0].p_vaddr, page), high = 0, alignment = 0;
	for (const Elf64_Phdr *segment = segments; segment < segments + image->segment_count; segment++) {
		if (page_up(segment->p_vaddr + segment->p_memsz, page) > high)
			high = page_up(segment->p_vaddr + segment->p_memsz, page);
		if (segment->p_align > alignment && !(segment->p_align & (segment->p_align - 1)))
			alignment = segment->p_align;
	}
	/* As a rule the first segment, stretched over the whole image, reserves the room for the others. */
	bool fixed = image->type == ET_EXEC, stretches = fixed || alignment <= page;
	long base = !stretches ? reserve_aligned(high - low, alignment)
			       : SYSCALL(mmap, fixed ? low : 0, high - low, protection_of(image, segments),
					 MAP_PRIVATE | (fixed ? MAP_FIXED_NOREPLACE : 0), image->fd,
					 offset_of(segments, page));
	unsigned long bias = base - low, mapped_end = low;
	long result = base;
	for (const Elf64_Phdr *segment = segments; result >= 0 && segment < segments + image->segment_count;
	     segment++) {
		if (page_down(segment->p_vaddr, page) > mapped_end)
			SYSCALL(munmap, bias + mapped_end, page_down(segment->p_vaddr, page) - mapped_end);
		result = map_segment(image, segment, bias, page, stretches && segment == segments);
		if (page_up(segment->p_vaddr + segment->p_memsz, page) > mapped_end)
			mapped_end = page_up(segment->p_vaddr + segment->p_memsz, page);
	}
	SYSCALL(close, image->fd);
	return result < 0 ? result : (long)bias;
}
