/* The kernel shows all that there is to know. Arm's file of this name says what these are for. */
#pragma once

#define STOPS_TELL_OF_CALLS true

struct stop_view {
};

static inline void registers_note_stop(const struct task *task UNUSED, bool has_listened UNUSED)
{
}

static inline void registers_put_back(const struct task *task UNUSED, bool stops_at_calls UNUSED,
				      int signal UNUSED)
{
}

static inline bool registers_need_call_stops(const struct task *task UNUSED)
{
	return false;
}

static inline bool filter_would_miss_change(const struct task *task UNUSED)
{
	return false;
}

static inline void amend_notified_arguments(const struct task *task UNUSED, uint64_t args[6] UNUSED)
{
}

struct vectors {
};

static inline void vectors_save(const struct task *task UNUSED, struct vectors *saved UNUSED)
{
}

static inline void vectors_restore(const struct task *task UNUSED, struct vectors *saved UNUSED)
{
}

/* For a guest's debugger. These give an errno. */
int user_word_get(pid_t tid, uint64_t offset, uint64_t *word);
int user_word_set(pid_t tid, uint64_t offset, uint64_t word);
