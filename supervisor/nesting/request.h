/* The one entrance for a guest's request for a child. Nothing here looks at a file or at another sandbox. */
#pragma once

#include "supervisor/nesting/protocol.h"
#include "supervisor/view/view.h"

/* Reports what is wrong. Free the result with child_request_free(), which also takes NULL. */
int child_request_read(const void *bytes, size_t size, Trapbox__ChildRequest **request);
void child_request_free(Trapbox__ChildRequest **request);
/* The plan that the guest made. `request` has been read, and must outlive the view. Reports what fails. */
int child_request_plan_view(const Trapbox__ChildRequest *request, struct view *view);
/* The part of the reading that an update needs too. */
int child_request_check_policy(const Trapbox__Policy *policy);
/* Whether the supervisor takes this option in a request. */
bool child_request_takes(const ProtobufCFieldDescriptor *field);
