/* `dbmbpf diff` compares two recordings, and exits with the outcome. */
#pragma once

int command_diff(char **argv);
