/* The gateway's process, which carries out the orders of base/gateway.h. */
#pragma once

/* `filter` is the seccomp program that it takes on before it reads a byte of any guest's. Returns a status.
 */
int gateway_serve(int control, const char *filter, const char *filter_end);
