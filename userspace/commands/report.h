/* `dbmbpf report` prints a recording as rows, exports it whole, or gives it to a backend. */
#pragma once

int command_report(char **argv);
