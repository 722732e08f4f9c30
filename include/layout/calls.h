/* The system calls that the runtime makes once a collector is there, which a seccomp filter must allow. */
#pragma once

/* clang-format off */
#define CALLS_WHEN_ATTACHED(CALL) \
    CALL(rt_sigprocmask) CALL(getpid) CALL(gettid) CALL(prlimit64) CALL(memfd_create) CALL(ftruncate) CALL(mmap) \
    CALL(munmap) CALL(mprotect) CALL(madvise) CALL(close) CALL(nanosleep) CALL(tgkill)

/* On top of those. */
#define CALLS_WHEN_LAUNCHED(CALL) \
    CALL(openat) CALL(mremap) CALL(socket) CALL(setsockopt) CALL(connect) CALL(sendmsg) CALL(prctl)
/* clang-format on */
