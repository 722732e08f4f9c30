/*
 * The runtime in a shared library has no thread-local storage: the fast kind can make dlopen fail, and the
 * other kind allocates. It uses the executable's if that is annotated. If not, it takes thread-specific
 * keys, whose values glibc keeps at a fixed distance from the thread pointer and clears when a thread ends.
 */
#include "thread.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/auxv.h>

/* The part of glibc's thread control block that holds the values of the first keys. */
#define KEY_SEARCH_WORDS 192

/* The process outlives its last library, so it lies where the next one can find it: this far below the
 * loader. */
#define PROCESS_DISTANCE (2UL << 40)
#define PROCESS_MAGIC (0x64626d00 + LAYOUT_VERSION)

/* Returns the offset of the key's value, or 0. */
static int64_t take_key(pthread_key_t *key)
{
    const volatile uintptr_t *control_block = (uintptr_t *)thread_pointer();
    int64_t offset = 0;

    if (pthread_key_create(key, NULL) != 0)
        return 0;
    pthread_setspecific(*key, &offset);
    for (size_t i = 0; i < KEY_SEARCH_WORDS; i++) {
        if (control_block[i] == (uintptr_t)&offset)
            offset = (int64_t)(i * sizeof *control_block);
    }
    pthread_setspecific(*key, NULL);
    if (!offset)
        pthread_key_delete(*key);
    return offset;
}

static bool take_keys(struct process *process)
{
    pthread_key_t unused;

    process->control.thread_word_offset = take_key(&process->thread_key);
    process->idle_offset = process->control.thread_word_offset ? take_key(&unused) : 0;
    process->trace_offset = process->idle_offset ? take_key(&unused) : 0;
    process->counting_offset = process->trace_offset ? take_key(&unused) : 0;
    if (!process->counting_offset)
        process->control.thread_word_offset = process->idle_offset = process->trace_offset = 0;
    return process->counting_offset != 0;
}

/* glibc only clears the values of a thread that has set one through it. */
static void set_thread_word(const struct process *process, uintptr_t value)
{
    _Alignas(16) char vector_registers[512];

    __asm__ volatile("fxsave64 %0" : "=m"(vector_registers));
    pthread_setspecific(process->thread_key, (void *)value);
    __asm__ volatile("fxrstor64 %0" : : "m"(vector_registers));
}

struct thread *home_thread(bool may_create)
{
    struct process *process = this_process();

    if (process->thread_offset)
        return (struct thread *)(thread_pointer() + process->thread_offset);
    if (!process->control.thread_word_offset)
        return NULL;
    uintptr_t word = *thread_local_word(process->control.thread_word_offset);

    if (word || !may_create)
        return word == THREAD_TURNED_AWAY ? NULL : (struct thread *)word;
    uint32_t session = collector_session(process, this_gate);
    bool armed = session && process_arm(process, session);

    /* With no marker to note and no arena to leave, a thread needs no state. */
    if (!armed && !process->has_markers && !arena_of(process))
        return NULL;
    struct thread *thread = thread_pool_claim(process);

    if (!thread && armed)
        arena_count_loss(process, ARENA_LOST_THREADS);
    set_thread_word(process, thread ? (uintptr_t)thread : THREAD_TURNED_AWAY);
    return thread;
}

/* A futex operation that wakes nobody compares a word without the risk of a fault. */
static bool holds_process(const struct process *place)
{
    return SYSTEM_CALL(futex, &place->magic, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, &place->session,
                       PROCESS_MAGIC) == 0;
}

static struct process *find_or_create_process(void)
{
    /* A loader that is run as a command has no base, but lies beside the vDSO. */
    uintptr_t loader = getauxval(AT_BASE) ? getauxval(AT_BASE) : getauxval(AT_SYSINFO_EHDR);
    uintptr_t place = loader > PROCESS_DISTANCE ? loader - PROCESS_DISTANCE : 0;
    struct process *process = system_map_private(place, sizeof *process);

    if (!process && place && holds_process((struct process *)place))
        return (struct process *)place;
    if (!process)
        process = system_map_private(0, sizeof *process);
    if (!process)
        return NULL;
    process->magic = PROCESS_MAGIC;
    if (!take_keys(process))
        process->control.failure = CONTROL_NO_THREAD_WORD;
    return process;
}

/* The process may have a seccomp filter by now, of which only the loader's own calls are known to pass. */
static uint64_t mark_limit(void)
{
    return proc_number("/proc/self/limits", "Max file locks");
}

static void start(int argument_count, char **arguments, char **environment)
{
    int saved_errno = errno;
    struct survey survey = {0};

    (void)argument_count;
    (void)arguments;
    /* An executable that another compiler links has both homes; see cmake/runtime_archives.cmake. */
    if (this_module.is_executable)
        return;
    survey_modules(&survey);
    struct process *process = survey.process ? survey.process : find_or_create_process();

    /* Markers note their regions while dormant too, and must not make a system call for the room. */
    if (process && note_flag_is_raised(this_anchor.module.has_markers))
        thread_pool_reserve(process, 1);
    if (process)
        module_start(process, environment, mark_limit);
    errno = saved_errno;
}

/* Before the library's own constructors, and after its destructors. */
__attribute__((used, section(".init_array.00000"))) static void (*start_first)(int, char **, char **) = start;
__attribute__((used, section(".fini_array.00000"))) static void (*stop_last)(void) = module_stop;
