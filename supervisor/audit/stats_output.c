#include "supervisor/audit/stats_output.h"

#include <inttypes.h>

#include "base/message.h"
#include "supervisor/audit/event_json.h"

#define PRINTED_COSTS 10
#define REPORTED_COSTS 100

static const struct {
	const char *name;
	unsigned percent;
} percentiles[] = {{"p50", 50}, {"p90", 90}, {"p99", 99}, {"max", 100}};

struct row {
	const char *name;
	const struct call_stats *stats;
};

/* The calls that the programs made, the costliest first, and then the most frequent. */
struct summary {
	struct row rows[SYSCALL_LIMIT + 1];
	size_t count;
	struct call_stats total;
};

static uint64_t count_of(const struct call_stats *stats)
{
	return stats->passed + stats->cached + stats->trapped;
}

static int compare_rows(const void *first, const void *second)
{
	const struct row *a = first, *b = second;
	if (a->stats->total_ns != b->stats->total_ns)
		return a->stats->total_ns > b->stats->total_ns ? -1 : 1;
	if (count_of(a->stats) != count_of(b->stats))
		return count_of(a->stats) > count_of(b->stats) ? -1 : 1;
	return strcmp(a->name, b->name);
}

static void add_row(struct summary *summary, const char *name, const struct call_stats *stats)
{
	if (!count_of(stats))
		return;
	summary->rows[summary->count++] = (struct row){name, stats};
	summary->total.passed += stats->passed;
	summary->total.cached += stats->cached;
	summary->total.trapped += stats->trapped;
	summary->total.total_ns += stats->total_ns;
	histogram_merge(&summary->total.service_ns, &stats->service_ns);
}

static void summarize(const struct stats *stats, struct summary *summary)
{
	for (int number = 0; number < SYSCALL_LIMIT; number++)
		add_row(summary, syscall_entry(number)->name, &stats->by_number[number]);
	add_row(summary, "unknown", &stats->unknown);
	qsort(summary->rows, summary->count, sizeof(*summary->rows), compare_rows);
}

static void print_row(const char *name, const struct call_stats *stats)
{
	AUTO_BUFFER struct buffer times = {0};
	if (stats->service_ns.count)
		buffer_printf(&times, " %9.2f", (double)stats->total_ns / 1e6);
	for (size_t i = 0; stats->service_ns.count && i < ARRAY_SIZE(percentiles); i++)
		buffer_printf(&times, " %7.1f",
			      (double)histogram_percentile(&stats->service_ns, percentiles[i].percent) / 1e3);
	notice("%-22s %8" PRIu64 " %8" PRIu64 " %8" PRIu64 "%s", name, stats->passed, stats->cached,
	       stats->trapped, buffer_text(&times));
}

static void print_costs(const char *heading, struct costs *costs)
{
	const struct cost *cost = costs_ranked(costs);
	if (cost)
		notice("%9s %8s  %s", "total ms", "trapped", heading);
	for (int i = 0; cost && i < PRINTED_COSTS; i++, cost = cost->hh.next)
		notice("%9.2f %8" PRIu64 "  %s", (double)cost->total_ns / 1e6, cost->calls, cost->name);
}

void stats_print(struct stats *stats)
{
	struct summary summary = {0};
	summarize(stats, &summary);
	AUTO_BUFFER struct buffer headings = {0};
	for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++)
		buffer_printf(&headings, "  %s us", percentiles[i].name);
	notice("%-22s %8s %8s %8s %9s%s", "call", "passed", "cached", "trapped", "total ms",
	       buffer_text(&headings));
	for (size_t i = 0; i < summary.count; i++)
		print_row(summary.rows[i].name, summary.rows[i].stats);
	print_row("total", &summary.total);
	print_row("trapbox's own", &stats->own);
	histogram_free(&summary.total.service_ns);
	print_costs("costliest paths", &stats->paths);
	print_costs("costliest programs", &stats->programs);
	for (size_t i = 0; i < stats->unserved_count; i++)
		notice("the fast path did not serve %s: %s", stats->unserved[i].program,
		       stats->unserved[i].reason);
}

static json_t *row_as_json(const struct call_stats *stats)
{
	json_t *times = stats->service_ns.count ? json_object() : json_null();
	for (size_t i = 0; stats->service_ns.count && i < ARRAY_SIZE(percentiles); i++) {
		uint64_t ns = histogram_percentile(&stats->service_ns, percentiles[i].percent);
		json_object_set_new(times, percentiles[i].name, json_integer((json_int_t)ns));
	}
	return json_pack("{s:I,s:I,s:I,s:I,s:o}", "passed", (json_int_t)stats->passed, "cached",
			 (json_int_t)stats->cached, "trapped", (json_int_t)stats->trapped, "total_ns",
			 (json_int_t)stats->total_ns, "service_ns", times);
}

static json_t *costs_as_json(const char *key, struct costs *costs)
{
	json_t *list = json_array();
	const struct cost *cost = costs_ranked(costs);
	for (int i = 0; cost && i < REPORTED_COSTS; i++, cost = cost->hh.next) {
		json_t *item = json_pack("{s:I,s:I}", "trapped", (json_int_t)cost->calls, "total_ns",
					 (json_int_t)cost->total_ns);
		json_set_text(item, key, cost->name);
		json_array_append_new(list, item);
	}
	return list;
}

static json_t *unserved_as_json(const struct stats *stats)
{
	json_t *list = json_array();
	for (size_t i = 0; i < stats->unserved_count; i++) {
		json_t *item = json_object();
		json_set_text(item, "program", stats->unserved[i].program);
		json_set_text(item, "reason", stats->unserved[i].reason);
		json_array_append_new(list, item);
	}
	return list;
}

json_t *stats_as_json(struct stats *stats)
{
	struct summary summary = {0};
	summarize(stats, &summary);
	json_t *calls = json_object(), *total = row_as_json(&summary.total);
	histogram_free(&summary.total.service_ns);
	for (size_t i = 0; i < summary.count; i++)
		json_object_set_new(calls, summary.rows[i].name, row_as_json(summary.rows[i].stats));
	return json_pack("{s:o,s:o,s:o,s:o,s:o,s:o}", "calls", calls, "total", total, "own",
			 row_as_json(&stats->own), "paths", costs_as_json("path", &stats->paths), "programs",
			 costs_as_json("program", &stats->programs), "unserved", unserved_as_json(stats));
}
