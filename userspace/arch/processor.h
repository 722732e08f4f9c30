/*
 * The processor that this build of dbmbpf is for.
 *
 * The headers in arch/ are all that the rest of userspace and the compiler driver know of the instruction
 * set. Each is implemented by the file of the same name in one subfolder, such as x86/, which CMake chooses.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

extern const struct machine {
    const char *name;
    uint16_t elf_machine;      /* e_machine in an ELF header */
    uint32_t drmemtrace_flags; /* how DynamoRIO's trace files name it */
    /* The shortest no-op, in the low bytes of a little-endian word. The runtime has one at each probe. */
    uint32_t nop;
    uint32_t nop_size;
} machine;

/* The clock that the runtime reads too. It has a constant rate, and is the same on all processors. */
uint64_t processor_cycles(void);

/* The feature of the processor that counting needs, and what a user can do if it is missing. */
extern const char machine_feature_name[];
extern const char machine_feature_remedy[];
bool processor_check_feature(GError **error);
