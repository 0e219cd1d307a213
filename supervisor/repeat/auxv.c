#include "supervisor/repeat/auxv.h"

#include "emulation/core/memory.h"
#include "supervisor/trap/tracee.h"

struct stack_reader {
	const struct task *task;
	uint64_t address, page_address;
	uint64_t page[SMALLEST_PAGE_BYTES / sizeof(uint64_t)];
};

/* What cannot be read counts as 0, which ends every list. */
static uint64_t next_word(struct stack_reader *reader)
{
	const uint64_t offset = reader->address % SMALLEST_PAGE_BYTES,
		       page_address = reader->address - offset;
	if (page_address != reader->page_address &&
	    task_read(reader->task, page_address, reader->page, SMALLEST_PAGE_BYTES))
		return 0;
	reader->page_address = page_address;
	reader->address += sizeof(uint64_t);
	return reader->page[offset / sizeof(uint64_t)];
}

/* Gives the item's address, or 0. */
static uint64_t find(const struct task *task, uint64_t type, uint64_t *value)
{
	registers values;
	if (!registers_get(task, &values))
		return 0;
	struct stack_reader reader = {task, .address = stack_pointer_in(&values)};
	const uint64_t argument_count = next_word(&reader);
	reader.address += (argument_count + 1) * sizeof(uint64_t);
	while (next_word(&reader))
		;
	for (uint64_t found; (found = next_word(&reader)) != AT_NULL;) {
		*value = next_word(&reader);
		if (found == type)
			return reader.address - sizeof(Elf64_auxv_t);
	}
	return 0;
}

uint64_t auxv_value(const struct task *task, uint64_t type)
{
	uint64_t value;
	return find(task, type, &value) ? value : 0;
}

void auxv_replace(const struct task *task, uint64_t type, Elf64_auxv_t item)
{
	const uint64_t address = find(task, type, &(uint64_t){0});
	if (address)
		task_write(task, address, &item, sizeof(item));
}
