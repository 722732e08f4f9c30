/* `dbmbpf cti` prints the branches, calls and returns of a recording, and their targets. */
#pragma once

int command_cti(char **argv);
