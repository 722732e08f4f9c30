/* `dbmbpf record` counts what a running process or a command executes, and writes a recording. */
#pragma once

int command_record(char **argv);
