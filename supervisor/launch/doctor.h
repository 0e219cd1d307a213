/* What this host offers, what trapbox will use, and what to do about the rest. */
#pragma once

/* `trapbox doctor [--json]`; argv[0] is the verb. Exits 1 if the host cannot run a sandbox. */
int command_doctor(int argc, char **argv);
/* After a failed launch: says on stderr what the host lacks, if anything, and what to change. */
void explain_unfit_host(void);
