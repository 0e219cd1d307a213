/* Cells and their contexts, for the control server. docs/reference/cells.md says what they do. */
#pragma once

#include "supervisor/control/handlers.h"

request_handler handle_run_code, handle_open_context, handle_reset_context, handle_remove_context,
	handle_list_contexts;
/* When the sandbox has ended, and before the other calls are. */
void contexts_end(struct control_server *server);
