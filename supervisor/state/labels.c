#include "supervisor/state/labels.h"

#include "base/message.h"
#include "supervisor/state/charter.h"

static int open_folder(const struct state_directory *directory, const char *name)
{
	return or_errno(openat(directory->sandboxes_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

Trapbox__Policy *sandbox_stored_policy(const struct state_directory *directory, const char *name)
{
	AUTO_STRINGS struct strings unsaid = {0};
	MESSAGES_TO(&unsaid);
	AUTO_CLOSE int fd = open_folder(directory, name);
	AUTO_MANIFEST struct manifest manifest = {0};
	if (fd < 0 || charter_read_manifest(NULL, directory, name, fd, &manifest))
		return NULL;
	return trapbox__policy__unpack(NULL, manifest.policy.length,
				       (const uint8_t *)buffer_text(&manifest.policy));
}

bool policy_has_metadata(const Trapbox__Policy *policy, const struct strings *wanted)
{
	for (size_t i = 0; i < wanted->count; i++)
		if (!policy || !strings_contain(&(struct strings){policy->metadata, policy->n_metadata},
						wanted->items[i]))
			return false;
	return true;
}

static bool has_rm(const struct state_directory *directory, const char *name)
{
	AUTO_POLICY Trapbox__Policy *policy = sandbox_stored_policy(directory, name);
	return policy && policy->rm;
}

bool locked_sandbox_remove_if_spent(const struct state_directory *directory, const char *name, int fd)
{
	/* Only its own apply can finish one that is half done. */
	if (!has_rm(directory, name) || apply_is_half_done(fd))
		return false;
	/* A supervisor that was killed has left its run's folder too. */
	if (faccessat(fd, CONTROL_SOCKET_NAME, F_OK, 0) == 0)
		run_folders_sweep_all(directory);
	return sandbox_folder_remove(directory, name) == 0;
}

bool sandbox_remove_if_spent(const struct state_directory *directory, const char *name)
{
	AUTO_CLOSE int fd = has_rm(directory, name) ? sandbox_folder_lock(directory, name) : -1;
	return fd >= 0 && locked_sandbox_remove_if_spent(directory, name, fd);
}
