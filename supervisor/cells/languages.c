#include "supervisor/cells/languages.h"

#include "base/message.h"

#define PYTHON_SOURCE(name) extern const char source_##name[], source_##name##_end[];
#define SOURCE(name, file) PYTHON_SOURCE(name)
#include "guest/interpreters/sources.def"
#undef SOURCE
#undef PYTHON_SOURCE

#define FILE_OF(name)                                     \
	{                                                 \
#name, source_##name, source_##name##_end \
	}

static const struct source_file python_sources[] = {
#define SOURCE(name, file)
#define PYTHON_SOURCE(name) FILE_OF(name),
#include "guest/interpreters/sources.def"
	{0},
};

static const struct language languages[] = {
	{"python", "Python", "python3", "-c", "import os;requests=open(os.dup(0),'rb');exec(requests.read(",
	 "))", python_sources, true},
	{"javascript", "Node", "node", "-e",
	 "(b=>{for(let n=0;n<b.length;)n+=fs.readSync(0,b,n,b.length-n);eval(''+b)})(Buffer.alloc(", "))",
	 (const struct source_file[]){FILE_OF(javascript), {0}}, false},
	{"bash", "bash", "bash", "-c", "read -rN ", ";eval \"$REPLY\"",
	 (const struct source_file[]){FILE_OF(bash), {0}}, false},
};

const struct language *language_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(languages); i++)
		if (streq(languages[i].name, name))
			return &languages[i];
	return NULL;
}

int report_unknown_language(const char *name)
{
	return report_error("there is no language '%s': it is python, javascript or bash", name);
}

static size_t size_of(const struct source_file *file)
{
	return file->end - file->start;
}

char *language_first_code(const struct language *language)
{
	return xprintf("%s%zu%s", language->before_size, size_of(language->sources), language->after_size);
}

void language_add_sources(const struct language *language, struct buffer *input)
{
	for (const struct source_file *file = language->sources; file->name; file++) {
		if (file != language->sources)
			buffer_printf(input, "%zu %s\n", size_of(file), file->name);
		buffer_add(input, file->start, size_of(file));
	}
}
