/* What the guest is told about the machine. */
#include <sys/utsname.h>

#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/core/sandbox.h"

struct verdict sys_uname(struct call *call)
{
	struct utsname name;
	int err = or_errno(uname(&name));
	strncpy(name.nodename, SANDBOX_HOST_NAME, sizeof(name.nodename));
	strncpy(name.domainname, "(none)", sizeof(name.domainname));
	return reply_result(err ?: guest_write(call, call->args[0], &name, sizeof(name)));
}
