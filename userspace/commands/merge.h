/* `dbmbpf merge` combines recordings into one. */
#pragma once

int command_merge(char **argv);
