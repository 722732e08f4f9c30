/* `dbmbpf inspect` prints the notes of an executable or library without running it. */
#pragma once

int command_inspect(char **argv);
