#include "supervisor/strace/call_text.h"

#include <sys/mman.h>

#include "emulation/core/memory.h"
#include "emulation/net/address.h"

#define MAX_SHOWN_BYTES 32
#define MAX_SHOWN_ITEMS 32
#define MAX_SHOWN_ITEM_BYTES 256
#define UNKNOWN_SIGNATURE "xxxxxx"
/* The kinds of argument that are read when the call has ended. */
#define FILLED_KINDS "BSF"

struct argument {
	struct buffer *out;
	const struct task *task;
	uint64_t value, next; /* and the argument after it */
	long result;
};

struct flag {
	uint64_t bits;
	const char *name;
};
#define FLAG(name)          \
	{                   \
		name, #name \
	}

struct short_text signal_text(int signal)
{
	return sigabbrev_np(signal) ? short_printf("SIG%s", sigabbrev_np(signal))
				    : short_printf("%d", signal);
}

static void add_quoted(struct buffer *out, const char *bytes, size_t size, bool is_cut_short)
{
	static const char special[] = "\"\\\n\t\r", letters[] = "\"\\ntr";
	buffer_add_text(out, "\"");
	for (size_t i = 0; i < size; i++) {
		const char *known = bytes[i] ? strchr(special, bytes[i]) : NULL;
		if (known)
			buffer_printf(out, "\\%c", letters[known - special]);
		else if (bytes[i] >= ' ' && bytes[i] <= '~')
			buffer_add(out, &bytes[i], 1);
		else
			buffer_printf(out, "\\%03o", (unsigned char)bytes[i]);
	}
	buffer_add_text(out, is_cut_short ? "\"..." : "\"");
}

static void add_pointer(struct buffer *out, uint64_t address)
{
	if (address)
		buffer_printf(out, "%#lx", address);
	else
		buffer_add_text(out, "NULL");
}

/* If it cannot be read, this shows its address instead. */
static bool fetch(const struct argument *argument, void *data, size_t size)
{
	const bool is_read = argument->result >= 0 && argument->value &&
			     (!size || task_read(argument->task, argument->value, data, size) == 0);
	if (!is_read)
		add_pointer(argument->out, argument->value);
	return is_read;
}

static void add_bytes(const struct argument *argument, uint64_t size, size_t most)
{
	char bytes[PATH_MAX];
	if (fetch(argument, bytes, MIN(size, most)))
		add_quoted(argument->out, bytes, MIN(size, most), size > most);
}

static void add_string(const struct argument *argument, size_t most)
{
	char bytes[PATH_MAX];
	size_t size = MIN(most, SMALLEST_PAGE_BYTES - argument->value % SMALLEST_PAGE_BYTES);
	if (!fetch(argument, bytes, size))
		return;
	if (!memchr(bytes, '\0', size) &&
	    task_read(argument->task, argument->value + size, bytes + size, most - size) == 0)
		size = most;
	const size_t length = strnlen(bytes, size);
	add_quoted(argument->out, bytes, length, length == size);
}

static void add_strings(const struct argument *argument)
{
	struct argument item = *argument;
	if (!fetch(argument, &item.value, sizeof(item.value)))
		return;
	buffer_add_text(item.out, "[");
	for (size_t i = 0; item.value && i < MAX_SHOWN_ITEMS; i++) {
		buffer_add_text(item.out, i ? ", " : "");
		add_string(&item, MAX_SHOWN_ITEM_BYTES);
		if (task_read(item.task, argument->value + (i + 1) * sizeof(item.value), &item.value,
			      sizeof(item.value)))
			break;
	}
	buffer_add_text(item.out, item.value ? ", ...]" : "]");
}

static void add_socket_address(const struct argument *argument)
{
	struct socket_address address = {.bytes = {0}};
	const size_t size = MIN((socklen_t)argument->next, sizeof(address.local));
	if (!fetch(argument, address.bytes, size))
		return;
	if (address.any.sa_family == AF_INET || address.any.sa_family == AF_INET6) {
		buffer_printf(argument->out, "{%s}", endpoint_text(endpoint_from_address(&address.any)).text);
	} else if (address.any.sa_family == AF_UNIX && size >= sizeof(sa_family_t)) {
		const char *path = address.bytes + sizeof(sa_family_t);
		add_quoted(argument->out, path, *path ? strlen(path) : size - sizeof(sa_family_t), false);
	} else {
		buffer_printf(argument->out, "{sa_family=%d}", address.any.sa_family);
	}
}

/* `flags` ends with an empty one. */
static void add_flags(struct buffer *out, const char *first, uint64_t value, const struct flag *flags)
{
	const size_t start = out->length;
	buffer_add_text(out, first);
	for (; flags->name; flags++) {
		if ((value & flags->bits) != flags->bits)
			continue;
		buffer_printf(out, "%s%s", out->length > start ? "|" : "", flags->name);
		value &= ~flags->bits;
	}
	if (value || out->length == start)
		buffer_printf(out, "%s%#lx", out->length > start ? "|" : "", value);
}

static void add_open_flags(struct buffer *out, unsigned value)
{
	static const char *const modes[] = {"O_RDONLY", "O_WRONLY", "O_RDWR", "O_ACCMODE"};
	static const struct flag flags[] = {
		FLAG(O_CREAT),  FLAG(O_EXCL),     FLAG(O_NOCTTY),    FLAG(O_TRUNC),
		FLAG(O_APPEND), FLAG(O_NONBLOCK), FLAG(O_SYNC),      FLAG(O_DSYNC),
		FLAG(O_DIRECT), FLAG(O_NOFOLLOW), FLAG(O_NOATIME),   FLAG(O_CLOEXEC),
		FLAG(O_PATH),   FLAG(O_TMPFILE),  FLAG(O_DIRECTORY), {0}};
	add_flags(out, modes[value & O_ACCMODE], value & ~O_ACCMODE, flags);
}

static const struct flag protections[] = {FLAG(PROT_READ), FLAG(PROT_WRITE), FLAG(PROT_EXEC), {0}};
static const struct flag map_flags[] = {FLAG(MAP_SHARED),          FLAG(MAP_PRIVATE),
					FLAG(MAP_FIXED),           FLAG(MAP_ANONYMOUS),
					FLAG(MAP_DENYWRITE),       FLAG(MAP_NORESERVE),
					FLAG(MAP_POPULATE),        FLAG(MAP_STACK),
					FLAG(MAP_FIXED_NOREPLACE), {0}};

/* False if the kind is one that lies in memory. */
static bool add_register(struct buffer *out, char kind, uint64_t value)
{
	switch (kind) {
	case 'd': /* a folder's descriptor */
	case 'i':
		buffer_add_text(out, kind == 'd' && (int)value == AT_FDCWD
					     ? "AT_FDCWD"
					     : short_printf("%d", (int)value).text);
		break;
	case 'l':
		buffer_printf(out, "%ld", (long)value);
		break;
	case 'u':
		buffer_printf(out, "%lu", value);
		break;
	case 'h': /* an int of flags */
	case 'x':
		buffer_printf(out, "%#lx", kind == 'h' ? (uint32_t)value : value);
		break;
	case 'o':
		buffer_printf(out, "%#03o", (unsigned)value);
		break;
	case 'p':
		add_pointer(out, value);
		break;
	case 'g':
		buffer_add_text(out, signal_text((int)value).text);
		break;
	case 'O':
		add_open_flags(out, value);
		break;
	case 'P':
		add_flags(out, value ? "" : "PROT_NONE", (uint32_t)value, protections);
		break;
	case 'M':
		add_flags(out, "", (uint32_t)value, map_flags);
		break;
	default:
		return false;
	}
	return true;
}

static void add_from_memory(const struct argument *argument, char kind)
{
	struct timespec time;
	int pair[2];
	if (kind == 's')
		add_string(argument, PATH_MAX);
	else if (kind == 'v')
		add_strings(argument);
	else if (kind == 'a')
		add_socket_address(argument);
	else if (kind == 'b') /* as many bytes as the next argument says */
		add_bytes(argument, argument->next, MAX_SHOWN_BYTES);
	else if (kind == 'B' || kind == 'S') /* as many as the result says: data, or a path */
		add_bytes(argument, MIN((uint64_t)argument->result, argument->next),
			  kind == 'B' ? MAX_SHOWN_BYTES : PATH_MAX);
	else if (kind == 't' && fetch(argument, &time, sizeof(time)))
		buffer_printf(argument->out, "{tv_sec=%ld, tv_nsec=%ld}", time.tv_sec, time.tv_nsec);
	else if (kind == 'F' && fetch(argument, pair, sizeof(pair)))
		buffer_printf(argument->out, "[%d, %d]", pair[0], pair[1]);
}

static const char *signature_of(const struct call_text *text)
{
	const char *signature = (unsigned)text->number < SYSCALL_LIMIT ? call_signatures[text->number] : NULL;
	/* The mode is whatever the register held, unless a file may be made. */
	if (text->number == SYS_open && !(text->args[1] & (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))))
		return "sO";
	if (text->number == SYS_openat && !(text->args[2] & (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))))
		return "dsO";
	return signature ?: UNKNOWN_SIGNATURE;
}

static void add_arguments(struct call_text *text, const struct task *task, size_t count, long result)
{
	for (; text->shown < count; text->shown++) {
		const unsigned i = text->shown;
		const char kind = signature_of(text)[i];
		const struct argument argument = {&text->line, task, text->args[i],
						  i + 1 < ARRAY_SIZE(text->args) ? text->args[i + 1] : 0,
						  strchr(FILLED_KINDS, kind) ? result : 0};
		buffer_add_text(&text->line, i ? ", " : "");
		if (!add_register(&text->line, kind, argument.value))
			add_from_memory(&argument, kind);
	}
}

void call_text_begin(struct call_text *text, const struct task *task)
{
	buffer_printf(&text->line, "%s(",
		      syscall_entry(text->number)->name ?: short_printf("syscall_%d", text->number).text);
	add_arguments(text, task, strcspn(signature_of(text), FILLED_KINDS), 0);
}

void call_text_end(struct call_text *text, const struct task *task, const long *result)
{
	const int number = text->number;
	add_arguments(text, task, strlen(signature_of(text)), result ? *result : -EINTR);
	buffer_add_text(&text->line, ") = ");
	if (!result)
		buffer_add_text(&text->line, "?");
	else if (*result < 0 && *result >= -MAX_ERRNO && strerrorname_np((int)-*result))
		buffer_printf(&text->line, "-1 %s (%s)", strerrorname_np((int)-*result),
			      strerrordesc_np((int)-*result));
	else if (number == SYS_mmap || number == SYS_mremap || number == SYS_brk || number == SYS_shmat)
		add_pointer(&text->line, *result);
	else
		buffer_printf(&text->line, "%ld", *result);
}
