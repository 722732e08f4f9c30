/* The x86-64 side of layout/arch.h. */
#pragma once

/* What a seccomp filter reads in seccomp_data.arch, as named in <linux/audit.h>. */
#define SECCOMP_AUDIT_ARCH AUDIT_ARCH_X86_64

/*
 * The kernel raises a semaphore once for each probed address, however many tracers probe it. So the entry
 * probe's nop and ret are followed by spare one-byte nops, which never run. A collector puts a uprobe of its
 * own on one of them, and the semaphore then falls when that collector ends, even if other tracers stay.
 */
#define NOTE_SPARE_PROBES_OFFSET 2
#define NOTE_SPARE_PROBES 251
