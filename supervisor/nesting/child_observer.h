/*
 * A child's observer. It enforces the child's --kill-on and --allow-exec, sends the events to the trapbox
 * that asked for the child, and puts each to the parent's observer too, with the paths as the parent knows
 * them.
 */
#pragma once

#include "supervisor/audit/kill_rules.h"
#include "supervisor/audit/questions.h"
#include "supervisor/audit/report.h"
#include "supervisor/nesting/news.h"
#include "vfs/fs/parent/parent.h"

struct child_observer {
	struct observer observer;
	struct sandbox *sandbox;
	const Trapbox__ChildRequest *request;
	struct news_writer *news;
	struct control_server *server; /* hears each event; may be NULL */
	struct kill_rules kill_rules;
	struct program_list allowed_programs;
	struct child_question {
		enum event_kind kind;
		char *target;
		enum answer answer;
	} questions[MAX_QUESTIONS];
	size_t question_count;
	struct run_outcome outcome; /* for the program's hash */
};

/* Call once the mounts are there, with the first four fields set. Reports what fails. */
int child_observer_attach(struct child_observer *watch, struct view *view);
int child_observer_answer(struct child_observer *watch, uint64_t question, bool granted);
/* Tells the parent's audit that the child has ended. */
void child_observer_tell_exit(const struct child_observer *watch, const char *reason);
void child_observer_free(struct child_observer *watch);

/* For the child's view of its parent: what the parent's observer has to see of the parent's own files. */
bool parent_screens_file(const struct sandbox *child, struct vfs_node *node);
void parent_hears_of_hidden_name(const struct sandbox *child, struct vfs_node *dir, const char *name);
