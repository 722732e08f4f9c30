/* Implements arch/processor.h for x86-64. */
#include "arch/processor.h"

#include <asm/hwcap2.h>
#include <elf.h>
#include <sys/auxv.h>
#include <x86intrin.h>

const struct machine machine = {
    .name = "x86-64",
    .elf_machine = EM_X86_64,
    .drmemtrace_flags = 0x40,
    .nop = 0x90,
    .nop_size = 1,
};

uint64_t processor_cycles(void)
{
    return __rdtsc();
}

/* A marker changes to another set of counters by writing the GS base, without a system call. */
const char machine_feature_name[] = "FSGSBASE";
const char machine_feature_remedy[] = "use a processor from 2015 or later, and boot without 'nofsgsbase'";

bool processor_check_feature(GError **error)
{
    return (getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) ||
           fail(error, DBMBPF_ERROR_UNSUPPORTED, "the processor lacks it, or the kernel has not enabled it");
}
