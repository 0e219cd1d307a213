/* The input is a file that a guest executes: ELF headers, a #! line, and code whose call sites are rewritten.
 */
#include "emulation/exec/elf.h"
#include "emulation/fast/sites.h"
#include "tests/fuzz/fuzz.h"

static void read_elf(const struct file_head *head)
{
	struct elf_image image = {0};
	char interpreter[PATH_MAX];
	if (elf_parse(head, &image, interpreter))
		return;
	REQUIRE(strnlen(interpreter, PATH_MAX) < PATH_MAX);
	REQUIRE(image.planned.segment_count > 0 && image.planned.segment_count <= PLAN_MAX_SEGMENTS);
	for (unsigned i = 0; i < image.planned.segment_count; i++) {
		const Elf64_Phdr *segment = &image.segments[i];
		REQUIRE(segment->p_filesz <= segment->p_memsz);
		REQUIRE(segment->p_vaddr + segment->p_memsz > segment->p_vaddr);
	}
}

static void read_script(struct file_head *head)
{
	const char *interpreter, *argument;
	if (!is_script(head) || script_parse(head, &interpreter, &argument))
		return;
	REQUIRE(*interpreter && !strpbrk(interpreter, " \t\n"));
	REQUIRE(!argument || !strchr(argument, '\n'));
	REQUIRE(strlen(interpreter) + strlen(argument ?: "") < SCRIPT_HEAD_BYTES);
}

/* The last byte says how much padding follows the code. */
static void rewrite_sites(const uint8_t *data, size_t size)
{
	size_t room_end = size + data[size - 1] * (size_t)8;
	AUTO_FREE uint8_t *code = memcpy(xalloc(room_end), data, size);
	struct sites sites = {0};
	sites_rewrite(code, 0, size, room_end, UINT64_MAX, &sites);
	REQUIRE(sites.count <= MAX_SITES && sites.stubs_end <= room_end);
	static const struct task nobody;
	for (size_t offset = sites.stubs_start; offset < sites.stubs_end; offset++)
		for (size_t i = 0; i < sites.count; i++) {
			registers values = {0};
			put_instruction_pointer(&values, offset);
			REQUIRE(!leave_stub_of(&nobody, &sites.sites[i], false, &values) ||
				instruction_pointer_in(&values) <= size);
		}
	/* Of the code, only what is taken back for a debugger may change. */
	for (size_t i = 0; i < sites.count; i++) {
		const struct patch patch =
			site_make_restoring_patch(code + sites.sites[i].stub, &sites.sites[i]);
		memcpy(code + patch.address, data + patch.address, patch.size);
	}
	REQUIRE(memcmp(code, data, size) == 0);
}

static void rewrite_hot_site(const uint8_t *data)
{
	struct site site = {.syscall = 0x1000 + data[0], .stub = 0x2000, .number = data[1]};
	struct patch patches[3];
	AUTO_FREE uint8_t *code = memcpy(xalloc(2 * SITE_REACH), data, 2 * SITE_REACH);
	const size_t count = site_find(code + SITE_REACH, &site)
				     ? site_make_patches(code + SITE_REACH, &site, UINT64_MAX, patches)
				     : 0;
	REQUIRE(!count || (patches[0].size <= MAX_STUB_BYTES && is_stub_of(patches[0].bytes, &site)));
	REQUIRE(!count || site.start + patches[count - 1].size <= site.syscall);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = input_as_file(data, size);
	struct file_head head;
	REQUIRE(file_head_read(fd, &head) == 0);
	read_elf(&head);
	read_script(&head);
	if (size)
		rewrite_sites(data, size);
	if (size >= 2 * SITE_REACH)
		rewrite_hot_site(data);
	return 0;
}
