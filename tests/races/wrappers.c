/*
 * What ThreadSanitizer needs to understand dbmbpf. The linker's --wrap=NAME sends each call of NAME to
 * __wrap_NAME here, and __real_NAME is the original.
 *
 * GLib builds its locks on futexes and atomic instructions, which the sanitizer does not see. It would take
 * all that they guard for races. So these wrappers tell it of exactly the ordering that each call gives, and
 * no report is suppressed. GLib's queues and thread pools use the same calls, and are covered with them.
 */
#include <glib.h>
#include <sanitizer/tsan_interface.h>
#include <sys/resource.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
#define WRAPPED(name) __typeof__(name) __real_##name, __wrap_##name

WRAPPED(g_mutex_lock);
WRAPPED(g_mutex_unlock);
WRAPPED(g_cond_wait);
WRAPPED(g_cond_wait_until);
WRAPPED(g_atomic_ref_count_dec);
WRAPPED(setrlimit);

void __wrap_g_mutex_lock(GMutex *mutex)
{
    __real_g_mutex_lock(mutex);
    __tsan_acquire(mutex);
}

void __wrap_g_mutex_unlock(GMutex *mutex)
{
    __tsan_release(mutex);
    __real_g_mutex_unlock(mutex);
}

/* A wait unlocks and locks within one object file of GLib's, where --wrap does not reach. */
void __wrap_g_cond_wait(GCond *condition, GMutex *mutex)
{
    __tsan_release(mutex);
    __real_g_cond_wait(condition, mutex);
    __tsan_acquire(mutex);
}

gboolean __wrap_g_cond_wait_until(GCond *condition, GMutex *mutex, gint64 end)
{
    __tsan_release(mutex);
    gboolean was_signalled = __real_g_cond_wait_until(condition, mutex, end);
    __tsan_acquire(mutex);
    return was_signalled;
}

/* The thread that drops the last reference frees the object, after all that the other holders did with it. */
gboolean __wrap_g_atomic_ref_count_dec(gatomicrefcount *count)
{
    __tsan_release(count);
    gboolean was_last = __real_g_atomic_ref_count_dec(count);
    if (was_last)
        __tsan_acquire(count);
    return was_last;
}

/* The sanitizer reserves terabytes of addresses, so under a worker's limit on those no allocation would work.
 */
int __wrap_setrlimit(__rlimit_resource_t resource, const struct rlimit *limit)
{
    return resource == RLIMIT_AS ? 0 : __real_setrlimit(resource, limit);
}
// NOLINTEND(bugprone-reserved-identifier)
