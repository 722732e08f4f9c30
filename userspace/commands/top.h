/* `dbmbpf top` shows the rates of regions live, from its own recording or from one that is being written. */
#pragma once

int command_top(char **argv);
