/* An executable that cannot be counted, for lack of a C library: see runtime/start/no_libc.c. */
#pragma once

/* It has a section of this name, so that the collector can tell why it stayed silent. */
#define NO_LIBC_SECTION ".dbmbpf.no_libc"
