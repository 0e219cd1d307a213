/* `trapbox learn`: runs a trusted command with a wide view of the host, and writes down what it used. */
#pragma once

int command_learn(int argc, char **argv);
