/* The verb `policy`: show, check and schema. */
#pragma once

int command_policy(int argc, char **argv);
