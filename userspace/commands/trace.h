/* `dbmbpf trace` decodes the address traces of a recording to text or to drmemtrace files. */
#pragma once

int command_trace(char **argv);
