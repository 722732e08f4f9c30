/* `dbmbpf bbv` writes a recording's basic block vectors in SimPoint's format. */
#pragma once

int command_bbv(char **argv);
