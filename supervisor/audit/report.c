#include "supervisor/audit/report.h"

#include <nettle/sha2.h>
#include <stdio.h>
#include <time.h>

#include "base/reactor_backend.h"
#include "emulation/fast/fast_path.h"
#include "emulation/files/output_meter.h"
#include "emulation/limits/usage.h"
#include "emulation/proxied/proxied.h"
#include "supervisor/audit/event_json.h"
#include "supervisor/audit/stats_output.h"
#include "supervisor/launch/host_probes.h"

#define REPORT_FORMAT_VERSION 1

void report_hash_program(struct run_outcome *outcome, int fd)
{
	struct sha256_ctx context;
	sha256_init(&context);
	uint8_t block[65536], digest[SHA256_DIGEST_SIZE];
	ssize_t size;
	for (off_t offset = 0; (size = pread(fd, block, sizeof(block), offset)) > 0; offset += size)
		sha256_update(&context, size, block);
	sha256_digest(&context, sizeof(digest), digest);
	for (size_t i = 0; size == 0 && i < sizeof(digest); i++)
		snprintf(outcome->program_sha256 + 2 * i, 3, "%02x", digest[i]);
}

static json_t *list_denials(const struct denials *denials)
{
	json_t *list = json_array();
	for (const struct denial *denial = denials->certain; denial; denial = denial->hh.next) {
		json_t *item = json_pack("{s:s}", "event", event_name(denial->kind));
		json_set_text(item, "target", denial->target);
		json_object_set_new(item, "count", json_integer((json_int_t)denial->count));
		json_set_text(item, "why", denial->why);
		json_set_text(item, "allow_with", denial->flags);
		json_array_append_new(list, item);
	}
	return list;
}

static bool is_in_use(const struct sandbox *sandbox, enum feature feature)
{
	if (feature == FEATURE_IO_URING)
		return sandbox->reactor->backend == &uring_backend;
	/* The launch has turned off the others if they are missing, and their probes are refused by now. */
	return feature_allowed(feature) && (feature != FEATURE_OPENAT2 || feature_probes[feature].run() >= 0);
}

static json_t *list_mechanisms(const struct sandbox *sandbox)
{
	if (!sandbox)
		return json_array();
	json_t *list = json_pack("[s,s]", sandbox->traps_by_ptrace ? "ptrace" : "notify",
				 proxied_io_of(sandbox) ? "proxied" : "direct");
	if (fast_path_of(sandbox))
		json_array_append_new(list, json_string("fast_path"));
	for (enum feature feature = 0; feature < FEATURE_COUNT; feature++)
		if (is_in_use(sandbox, feature))
			json_array_append_new(list, json_string(feature_name(feature)));
	return list;
}

void report_list_mechanisms(const struct sandbox *sandbox, struct strings *names)
{
	json_auto_t *list = list_mechanisms(sandbox);
	for (size_t i = 0; i < json_array_size(list); i++)
		strings_add(names, json_string_value(json_array_get(list, i)));
}

static json_t *mechanisms_of(const struct run_outcome *outcome)
{
	if (!outcome->sandbox || outcome->sandbox->vfs.root)
		return list_mechanisms(outcome->sandbox);
	json_t *list = json_array();
	for (size_t i = 0; i < outcome->mechanisms.count; i++)
		json_array_append_new(list, json_string(outcome->mechanisms.items[i]));
	return list;
}

static uint64_t own_cpu_ms(void)
{
	struct timespec used;
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	return (uint64_t)used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

static void set_number(json_t *object, const char *key, uint64_t number)
{
	json_object_set_new(object, key, json_integer((json_int_t)number));
}

int report_write(int fd, const struct run_outcome *outcome)
{
	const struct sandbox *sandbox = outcome->sandbox;
	struct cpu_time cpu = sandbox ? sandbox_cpu_time(sandbox) : (struct cpu_time){0};
	int signal = sandbox && streq(outcome->reason, "signaled") ? sandbox->end_signal : 0;
	json_auto_t *report = json_object();
	set_number(report, "version", REPORT_FORMAT_VERSION);
	set_number(report, "exit_code", outcome->exit_status);
	json_object_set_new(report, "signal", signal ? json_integer(signal) : json_null());
	json_set_text(report, "reason", outcome->reason);
	set_number(report, "wall_ms", outcome->wall_ms);
	set_number(report, "cpu_ms", cpu.user_ms + cpu.system_ms);
	set_number(report, "supervisor_cpu_ms", own_cpu_ms());
	set_number(report, "peak_memory_bytes", sandbox ? limits_of(sandbox)->peak_memory : 0);
	set_number(report, "output_bytes", sandbox ? output_meter_of(sandbox)->bytes : 0);
	json_object_set_new(report, "program_sha256",
			    *outcome->program_sha256 ? json_string(outcome->program_sha256) : json_null());
	json_object_set_new(report, "denials", list_denials(outcome->denials));
	json_object_set_new(report, "mechanisms", mechanisms_of(outcome));
	if (sandbox && stats_of(sandbox))
		json_object_set_new(report, "stats", stats_as_json(stats_of(sandbox)));

	AUTO_BUFFER struct buffer text = {0};
	buffer_add_json_line(&text, report);
	return write_all(fd, text.data, text.length);
}
