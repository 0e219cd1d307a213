#include "emulation/exec/elf.h"

#include "emulation/exec/arch/properties.h"

#define MAX_HEADER_BYTES 65536
#define MAX_PROPERTY_BYTES 1024

int file_head_read(int fd, struct file_head *head)
{
	*head = (struct file_head){.fd = fd};
	int length = or_errno(pread(fd, head->bytes, sizeof(head->bytes), 0));
	head->length = MAX(length, 0);
	return MIN(length, 0);
}

static bool read_exactly(const struct file_head *head, void *data, size_t size, uint64_t offset)
{
	if (offset > head->length || size > head->length - offset)
		return pread(head->fd, data, size, (off_t)offset) == (ssize_t)size;
	memcpy(data, head->bytes + offset, size);
	return true;
}

static int read_interpreter(const struct file_head *head, const Elf64_Phdr *header, char path[PATH_MAX])
{
	if (header->p_filesz < 2 || header->p_filesz > PATH_MAX)
		return -ENOEXEC;
	if (!read_exactly(head, path, header->p_filesz, header->p_offset))
		return -EIO;
	return path[header->p_filesz - 1] || !path[0] ? -ENOEXEC : 0;
}

static int add_segment(struct elf_image *image, const Elf64_Phdr *header, uint64_t headers_offset)
{
	unsigned count = image->planned.segment_count;
	if (count == PLAN_MAX_SEGMENTS || header->p_filesz > header->p_memsz ||
	    header->p_vaddr > ADDRESS_LIMIT || header->p_memsz > ADDRESS_LIMIT ||
	    (count && header->p_vaddr < image->segments[0].p_vaddr))
		return -ENOEXEC;
	image->segments[image->planned.segment_count++] = *header;
	if (header->p_offset <= headers_offset && headers_offset - header->p_offset < header->p_filesz)
		image->headers_address = header->p_vaddr + (headers_offset - header->p_offset);
	return 0;
}

/* A note named GNU, and then each property: its type, its size, and a value that is padded to 8 bytes. */
static int read_code_protection(const struct file_head *head, const Elf64_Phdr *header)
{
	uint32_t words[MAX_PROPERTY_BYTES / sizeof(uint32_t)];
	const size_t size = MIN(header->p_filesz, sizeof(words));
	const size_t count = read_exactly(head, words, size, header->p_offset) ? size / sizeof(*words) : 0;
	int protection = 0;
	for (size_t at = sizeof(Elf64_Nhdr) / sizeof(*words) + 1; at + 2 < count;
	     at += 2 + howmany((size_t)words[at + 1], 8) * 2)
		protection |= protection_for_property(words[at], words[at + 2]);
	return protection;
}

int elf_parse(const struct file_head *head, struct elf_image *image, char interpreter[PATH_MAX])
{
	const Elf64_Ehdr *file = (const Elf64_Ehdr *)head->bytes;
	size_t size = file->e_phnum * sizeof(Elf64_Phdr);
	if (memcmp(file->e_ident, ELFMAG, SELFMAG) != 0 || file->e_machine != NATIVE_ELF_MACHINE ||
	    (file->e_type != ET_EXEC && file->e_type != ET_DYN) || file->e_phentsize != sizeof(Elf64_Phdr) ||
	    !size || size > MAX_HEADER_BYTES)
		return -ENOEXEC;
	AUTO_FREE Elf64_Phdr *headers = xalloc(size);
	int err = read_exactly(head, headers, size, file->e_phoff) ? 0 : -ENOEXEC;
	image->planned.code_protection = 0;
	image->planned.type = file->e_type;
	image->planned.entry = file->e_entry;
	image->header_count = file->e_phnum;
	if (interpreter)
		*interpreter = '\0';
	for (const Elf64_Phdr *header = headers; !err && header < headers + file->e_phnum; header++) {
		if (header->p_type == PT_LOAD && header->p_memsz)
			err = add_segment(image, header, file->e_phoff);
		else if (header->p_type == PT_INTERP && interpreter && !*interpreter)
			err = read_interpreter(head, header, interpreter);
		else if (header->p_type == PT_GNU_STACK)
			image->executable_stack = header->p_flags & PF_X;
		else if (header->p_type == PT_GNU_PROPERTY && properties_can_protect())
			image->planned.code_protection = read_code_protection(head, header);
	}
	/* A dynamic linker sees to that of the program itself. */
	if (interpreter && *interpreter)
		image->planned.code_protection = 0;
	return err ?: image->planned.segment_count ? 0 : -ENOEXEC;
}

bool is_script(const struct file_head *head)
{
	return head->bytes[0] == '#' && head->bytes[1] == '!';
}

int script_parse(struct file_head *head, const char **interpreter, const char **argument)
{
	static const char blanks[] = " \t";
	char *line = head->bytes, last = line[SCRIPT_HEAD_BYTES - 1];
	line[SCRIPT_HEAD_BYTES - 1] = '\0';
	char *end = strchrnul(line, '\n');
	bool is_cut_off = end == line + SCRIPT_HEAD_BYTES - 1 && last && !strchr(" \t\n", last);
	*end = '\0';
	char *name = line + 2 + strspn(line + 2, blanks);
	char *name_end = name + strcspn(name, blanks);
	/* An argument may be cut short, but half a name could be another program. */
	if (!*name || (is_cut_off && name_end == end))
		return -ENOEXEC;
	while (end > name_end && strchr(blanks, end[-1]))
		*--end = '\0';
	*interpreter = name;
	*argument = *name_end ? name_end + strspn(name_end, blanks) : NULL;
	*name_end = '\0';
	return 0;
}
