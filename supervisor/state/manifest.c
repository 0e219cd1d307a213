#include "supervisor/state/manifest.h"

#include "base/broker.h"
#include "base/message.h"
#include "proto/state.pb-c.h"
#include "vfs/store/format.h"
#include "vfs/store/journal/journal.h"
#include "vfs/store/journal/segment.h"

#define MANIFEST_MAGIC "trapbox sandbox "
#define MANIFEST_VERSION 2
#define EXPECTED_NAME "starting"
#define MANIFEST_MAX_BYTES ((size_t)16 << 20)

void manifest_init(struct manifest *manifest)
{
	*manifest = (struct manifest){0};
	hide_add_defaults(&manifest->hidden);
}

void manifest_free(struct manifest *manifest)
{
	buffer_free(&manifest->policy);
	hide_rules_free(&manifest->hidden);
}

static ProtobufCBinaryData bytes_of(char *text)
{
	return (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
}

static char *text_of(ProtobufCBinaryData bytes)
{
	return xstrndup(bytes.len ? (const char *)bytes.data : "", bytes.len);
}

static int take_hide_rules(const Trapbox__Manifest *message, struct hide_rules *hidden)
{
	for (size_t i = 0; i < message->n_hide_rules; i++) {
		AUTO_FREE char *pattern = text_of(message->hide_rules[i]->pattern);
		if (hide_add(hidden, pattern, message->hide_rules[i]->unhide))
			return -EBADMSG;
	}
	for (size_t i = 0; i < message->n_hide_anchors; i++) {
		AUTO_FREE char *host_path = text_of(message->hide_anchors[i]->host_path);
		AUTO_FREE char *guest_path = text_of(message->hide_anchors[i]->guest_path);
		if (*host_path != '/' || *guest_path != '/')
			return -EBADMSG;
		hide_add_anchor(hidden, host_path, guest_path);
	}
	return 0;
}

static bool has(int sandbox_fd, const char *name)
{
	return store_entry_exists(host_store_folder(sandbox_fd), name);
}

/* An earlier trapbox wrote its first manifest after its journal, and before any body. */
static bool has_lost_manifest(int sandbox_fd)
{
	if (has(sandbox_fd, EXPECTED_NAME) || has(sandbox_fd, MANIFEST_NAME))
		return false;
	return has(sandbox_fd, SEAL_NAME) || has(sandbox_fd, HISTORY_FOLDER) ||
	       !store_folder_is_empty(host_store_folder(sandbox_fd), BODIES_FOLDER);
}

int manifest_unpack(struct buffer *bytes, struct manifest *manifest)
{
	size_t start;
	unsigned long version = format_version(bytes, MANIFEST_MAGIC, &start);
	manifest->is_version_1 = version == 1;
	if (version > MANIFEST_VERSION)
		return -EPROTO;
	if (!version || (version > 1 && !checksum_take(bytes, start)))
		return -EBADMSG;
	Trapbox__Manifest *message =
		trapbox__manifest__unpack(NULL, bytes->length - start, (uint8_t *)bytes->data + start);
	if (!message)
		return -EBADMSG;
	manifest->recent = message->recent;
	if (message->policy.len)
		buffer_add(&manifest->policy, message->policy.data, message->policy.len);
	int err = take_hide_rules(message, &manifest->hidden);
	trapbox__manifest__free_unpacked(message, NULL);
	return err;
}

int manifest_read(int sandbox_fd, struct manifest *manifest)
{
	manifest_init(manifest);
	AUTO_BUFFER struct buffer bytes = {0};
	int err = read_file_at(sandbox_fd, MANIFEST_NAME, &bytes, MANIFEST_MAX_BYTES);
	manifest->is_missing = err == -ENOENT;
	if (err)
		return err != -ENOENT ? err : has_lost_manifest(sandbox_fd) ? -EBADMSG : 0;
	return manifest_unpack(&bytes, manifest) ?: has(sandbox_fd, JOURNAL_NAME) ? 0 : -ENODATA;
}

int manifest_report(int err, const char *name)
{
	if (err == -EPROTO)
		return report_error(
			"sandbox %s was kept by a newer trapbox, in a format that this one cannot read",
			name);
	if (err == -EBADMSG)
		return report_error("sandbox %s has a damaged manifest; nothing was changed", name);
	if (err == -ENODATA)
		return report_error("sandbox %s is damaged: its journal is missing; nothing was changed",
				    name);
	return report_errno(err, "sandbox %s: " MANIFEST_NAME, name);
}

static void pack(Trapbox__Manifest message, const struct hide_rules *hidden, struct buffer *out)
{
	AUTO_FREE Trapbox__HideRule *rules = xresize(NULL, hidden->rule_count + 1, sizeof(*rules));
	AUTO_FREE Trapbox__HideAnchor *anchors = xresize(NULL, hidden->anchor_count + 1, sizeof(*anchors));
	for (size_t i = 0; i < hidden->rule_count; i++) {
		trapbox__hide_rule__init(&rules[i]);
		rules[i].pattern = bytes_of(hidden->rules[i].pattern);
		rules[i].unhide = hidden->rules[i].unhide;
		if (!hidden->rules[i].is_default)
			APPEND(message.hide_rules, message.n_hide_rules) = &rules[i];
	}
	for (size_t i = 0; i < hidden->anchor_count; i++) {
		trapbox__hide_anchor__init(&anchors[i]);
		anchors[i].host_path = bytes_of(hidden->anchors[i].host_path);
		anchors[i].guest_path = bytes_of(hidden->anchors[i].guest_path);
		APPEND(message.hide_anchors, message.n_hide_anchors) = &anchors[i];
	}
	size_t size = trapbox__manifest__get_packed_size(&message);
	trapbox__manifest__pack(&message, (uint8_t *)buffer_reserve(out, size));
	buffer_set_length(out, out->length + size);
	free(message.hide_rules);
	free(message.hide_anchors);
}

int manifest_expect(int sandbox_fd)
{
	AUTO_CLOSE int fd = or_errno(openat(sandbox_fd, EXPECTED_NAME, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
	return MIN(fd, 0);
}

void manifest_pack(bool recent, const struct buffer *policy, const struct hide_rules *hidden,
		   struct buffer *out)
{
	Trapbox__Manifest message = TRAPBOX__MANIFEST__INIT;
	message.recent = recent;
	message.policy = (ProtobufCBinaryData){policy->length, (uint8_t *)policy->data};
	buffer_printf(out, MANIFEST_MAGIC "%d\n", MANIFEST_VERSION);
	pack(message, hidden, out);
	checksum_append(out);
}

int manifest_write(int sandbox_fd, bool recent, const struct buffer *policy, const struct hide_rules *hidden)
{
	AUTO_BUFFER struct buffer bytes = {0};
	manifest_pack(recent, policy, hidden, &bytes);
	/* Writing nothing lets a sandbox start on a full disk, so that files in it can be removed. */
	int err = file_holds(sandbox_fd, MANIFEST_NAME, &bytes)
			  ? broker_set_times(sandbox_fd, MANIFEST_NAME, NULL)
			  : store_entry_replace(host_store_folder(sandbox_fd), MANIFEST_NAME, &bytes,
						has(sandbox_fd, MANIFEST_NAME));
	if (!err)
		unlinkat(sandbox_fd, EXPECTED_NAME, 0);
	return err;
}
