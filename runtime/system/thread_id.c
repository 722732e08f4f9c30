#include "system/thread_id.h"

#include "arch/arch.h"
#include "system/system_call.h"
#include "system/thread_local.h"

#include <errno.h>
#include <pthread.h>

#ifdef RUNTIME_IN_DISPATCHER
/* It has no glibc, and counts only while it may make system calls. */
uint32_t thread_id_from_glibc(void)
{
    return (uint32_t)SYSTEM_CALL(gettid);
}
#else
/* glibc computes the ID of a thread's CPU clock from the thread's ID. This undoes that. */
uint32_t thread_id_from_glibc(void)
{
    const int clock_type_bits = 3;
    clockid_t clock = 0;

    pthread_getcpuclockid((pthread_t)(thread_pointer() + arch_pthread_offset()), &clock);
    return (uint32_t) ~(clock >> clock_type_bits);
}
#endif

bool thread_id_is_alive(uint32_t tid)
{
    return SYSTEM_CALL(tgkill, SYSTEM_CALL(getpid), tid, 0) != -ESRCH;
}
