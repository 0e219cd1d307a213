#include "supervisor/policy/policy.h"

#define MEMBER(type, message, offset) (*(type *)((char *)(message) + (offset)))

Trapbox__Policy *policy_new(void)
{
	Trapbox__Policy *policy = NEW(Trapbox__Policy);
	trapbox__policy__init(policy);
	return policy;
}

Trapbox__Policy *policy_copy(const Trapbox__Policy *policy)
{
	Trapbox__Policy *copy = policy_new();
	policy_merge(copy, policy);
	return copy;
}

void policy_free(Trapbox__Policy **policy)
{
	trapbox__policy__free_unpacked(TAKE(*policy), NULL);
}

static bool is_list(const ProtobufCFieldDescriptor *field)
{
	return field->label == PROTOBUF_C_LABEL_REPEATED;
}

static bool holds_pointers(const ProtobufCFieldDescriptor *field)
{
	return field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_MESSAGE;
}

size_t policy_count(const Trapbox__Policy *policy, const ProtobufCFieldDescriptor *field)
{
	if (is_list(field))
		return MEMBER(size_t, policy, field->quantifier_offset);
	if (holds_pointers(field))
		return MEMBER(void *, policy, field->offset) != NULL;
	return MEMBER(protobuf_c_boolean, policy, field->quantifier_offset) != 0;
}

struct policy_value policy_get(const Trapbox__Policy *policy, const ProtobufCFieldDescriptor *field,
			       size_t index)
{
	if (field->type == PROTOBUF_C_TYPE_UINT64)
		return (struct policy_value){.number = MEMBER(uint64_t, policy, field->offset)};
	if (!holds_pointers(field))
		return (struct policy_value){.number = MEMBER(int, policy, field->offset)};
	const void *item = is_list(field) ? MEMBER(void **, policy, field->offset)[index]
					  : MEMBER(void *, policy, field->offset);
	return field->type == PROTOBUF_C_TYPE_STRING ? (struct policy_value){.text = item}
						     : (struct policy_value){.message = item};
}

static void *copy_item(const ProtobufCFieldDescriptor *field, struct policy_value value)
{
	if (field->type == PROTOBUF_C_TYPE_STRING)
		return xstrdup(value.text);
	size_t size = protobuf_c_message_get_packed_size(value.message);
	AUTO_FREE uint8_t *packed = xalloc(size + 1);
	protobuf_c_message_pack(value.message, packed);
	void *copy = protobuf_c_message_unpack(field->descriptor, NULL, size, packed);
	if (!copy)
		out_of_memory();
	return copy;
}

static void free_item(const ProtobufCFieldDescriptor *field, void *item)
{
	if (field->type == PROTOBUF_C_TYPE_STRING)
		free(item);
	else
		protobuf_c_message_free_unpacked(item, NULL);
}

/* Two items with the same key cannot both be in force. */
static const char *key_of(const ProtobufCFieldDescriptor *field, const void *item)
{
	return field->type == PROTOBUF_C_TYPE_STRING ? item : ((const Trapbox__Mount *)item)->guest;
}

static void remove_key(Trapbox__Policy *policy, const ProtobufCFieldDescriptor *field, const char *key)
{
	void **items = MEMBER(void **, policy, field->offset);
	size_t kept = 0;
	for (size_t i = 0; i < policy_count(policy, field); i++) {
		if (streq(key_of(field, items[i]), key))
			free_item(field, items[i]);
		else
			items[kept++] = items[i];
	}
	MEMBER(size_t, policy, field->quantifier_offset) = kept;
}

static bool is_mount_list(const ProtobufCFieldDescriptor *field)
{
	return field->offset == offsetof(Trapbox__Policy, ro) ||
	       field->offset == offsetof(Trapbox__Policy, rw) ||
	       field->offset == offsetof(Trapbox__Policy, cow) ||
	       field->offset == offsetof(Trapbox__Policy, tmp);
}

static void add_to_list(Trapbox__Policy *policy, const ProtobufCFieldDescriptor *field,
			struct policy_value value)
{
	void *item = copy_item(field, value);
	const ProtobufCMessageDescriptor *message = &trapbox__policy__descriptor;
	for (const ProtobufCFieldDescriptor *other = message->fields;
	     other < message->fields + message->n_fields; other++)
		if (other == field || (is_mount_list(field) && is_mount_list(other)))
			remove_key(policy, other, key_of(field, item));
	size_t count = MEMBER(size_t, policy, field->quantifier_offset)++;
	void **items = xresize(MEMBER(void **, policy, field->offset), count + 1, sizeof(*items));
	items[count] = item;
	MEMBER(void **, policy, field->offset) = items;
}

void policy_put(Trapbox__Policy *policy, const ProtobufCFieldDescriptor *field, struct policy_value value)
{
	/* Of these two, the later one holds. */
	if (field->offset == offsetof(Trapbox__Policy, workspace))
		policy->has_no_workspace = policy->no_workspace = false;
	if (field->offset == offsetof(Trapbox__Policy, no_workspace) && value.number)
		free(TAKE(policy->workspace));

	if (is_list(field)) {
		add_to_list(policy, field, value);
	} else if (holds_pointers(field)) {
		free_item(field, MEMBER(void *, policy, field->offset));
		MEMBER(void *, policy, field->offset) = copy_item(field, value);
	} else {
		MEMBER(protobuf_c_boolean, policy, field->quantifier_offset) = true;
		if (field->type == PROTOBUF_C_TYPE_UINT64)
			MEMBER(uint64_t, policy, field->offset) = value.number;
		else
			MEMBER(int, policy, field->offset) = (int)value.number;
	}
}

void policy_remove(Trapbox__Policy *policy, const ProtobufCFieldDescriptor *field, size_t index)
{
	if (is_list(field)) {
		void **items = MEMBER(void **, policy, field->offset);
		const size_t count = --MEMBER(size_t, policy, field->quantifier_offset);
		free_item(field, items[index]);
		memmove(items + index, items + index + 1, (count - index) * sizeof(*items));
	} else if (holds_pointers(field)) {
		free_item(field, TAKE(MEMBER(void *, policy, field->offset)));
	} else {
		const Trapbox__Policy blank = TRAPBOX__POLICY__INIT;
		policy_put(policy, field, policy_get(&blank, field, 0));
		MEMBER(protobuf_c_boolean, policy, field->quantifier_offset) = false;
	}
}

void policy_merge(Trapbox__Policy *policy, const Trapbox__Policy *later)
{
	const ProtobufCMessageDescriptor *message = &trapbox__policy__descriptor;
	for (const ProtobufCFieldDescriptor *field = message->fields;
	     field < message->fields + message->n_fields; field++)
		for (size_t i = 0; i < policy_count(later, field); i++)
			policy_put(policy, field, policy_get(later, field, i));
}

Trapbox__Policy *policy_for_keeping(const Trapbox__Policy *policy)
{
	Trapbox__Policy *kept = policy_copy(policy);
	/*
	 * The name goes too: alone, it would bring in the caller's value, which the user chose not to give.
	 */
	size_t count = 0;
	for (size_t i = 0; i < kept->n_env; i++) {
		if (strchr(kept->env[i], '='))
			free(kept->env[i]);
		else
			kept->env[count++] = kept->env[i];
	}
	kept->n_env = count;
	free(TAKE(kept->keep));
	free(TAKE(kept->from));
	free(TAKE(kept->audit));
	free(TAKE(kept->report));
	free(TAKE(kept->strace));
	while (kept->n_trap_also)
		free(kept->trap_also[--kept->n_trap_also]);
	kept->has_pull = false;
	kept->has_quiet = kept->quiet = kept->has_stats = kept->stats = false;
	return kept;
}
