/* `dbmbpf cachesim` simulates caches on a recording's traces, or on a command while it runs. */
#pragma once

int command_cachesim(char **argv);
