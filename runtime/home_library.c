/*
 * The runtime in a shared library has no thread-local storage: the fast kind can make dlopen fail, and the
 * other kind allocates. It uses the executable's if that is annotated. If not, it takes a thread-specific
 * key, whose value glibc keeps at a fixed distance from the thread pointer and clears when a thread ends.
 */
#include "runtime.h"

#include <errno.h>
#include <pthread.h>

/* The part of glibc's thread control block that holds the values of the first keys. */
#define KEY_SEARCH_WORDS 192

/* A thread word that says not to try again. */
#define THREAD_TURNED_AWAY 2

static bool find_thread_word(struct process *process)
{
    uintptr_t *control_block = (uintptr_t *)thread_pointer();

    if (pthread_key_create(&process->thread_key, NULL) != 0)
        return false;
    pthread_setspecific(process->thread_key, process);
    for (size_t i = 0; i < KEY_SEARCH_WORDS; i++) {
        if (((volatile uintptr_t *)control_block)[i] == (uintptr_t)process)
            process->control.thread_word_offset = (int64_t)(i * sizeof *control_block);
    }
    pthread_setspecific(process->thread_key, NULL);
    if (!process->control.thread_word_offset)
        pthread_key_delete(process->thread_key);
    return process->control.thread_word_offset != 0;
}

/* glibc only clears the values of a thread that has set one through it. */
static void set_thread_word(const struct process *process, uintptr_t value)
{
    _Alignas(16) char vector_registers[512];

    __asm__ volatile("fxsave64 %0" : "=m"(vector_registers));
    pthread_setspecific(process->thread_key, (void *)value);
    __asm__ volatile("fxrstor64 %0" : : "m"(vector_registers));
}

static struct thread *take_pooled_thread(struct process *process)
{
    uint32_t session = process->control.request.session;

    if (!session || !process_arm(process, session))
        return NULL;
    uint64_t signals = process_lock(process);

    /* A signal handler may have been here first. */
    if (!*thread_word(process)) {
        struct arena_thread *record = thread_claim_record(process);
        struct thread *thread = record ? &process->thread_pool[record - arena_of(process)->threads] : NULL;

        if (thread) {
            thread->control.set = thread->session = thread->depth = 0;
            thread->busy = 0;
            thread->record = record;
        }
        set_thread_word(process, thread ? (uintptr_t)thread : THREAD_TURNED_AWAY);
    }
    process_unlock(process, signals);
    return home_thread(false);
}

struct thread *home_thread(bool collector_present)
{
    struct process *process = this_process();

    if (!process)
        return NULL;
    if (process->thread_offset)
        return (struct thread *)(thread_pointer() + process->thread_offset);
    uintptr_t word = process->control.thread_word_offset ? *thread_word(process) : 0;

    if (word == THREAD_TURNED_AWAY)
        return NULL;
    if (word)
        return (struct thread *)(word & ~(uintptr_t)CONTROL_THREAD_COUNTING);
    return collector_present ? take_pooled_thread(process) : NULL;
}

static struct process *create_process(void)
{
    struct process *process = system_map_private(0, sizeof *process);

    if (process && !find_thread_word(process))
        process->control.failure = CONTROL_NO_THREAD_WORD;
    return process;
}

static void start(int argument_count, char **arguments, char **environment)
{
    int saved_errno = errno;
    struct survey survey = {0};

    (void)argument_count;
    (void)arguments;
    survey_modules(&survey);
    struct process *process = survey.process ? survey.process : create_process();

    if (process)
        module_start(process, environment);
    errno = saved_errno;
}

static void stop(void)
{
    struct process *process = this_process();

    if (!process)
        return;
    module_stop();
    /* Once a collector has been there, other threads may be using the process even as it exits. */
    if (process->modules || process->control.request.session || process->session)
        return;
    this_module.control.process = 0;
    if (process->control.thread_word_offset)
        pthread_key_delete(process->thread_key);
    SYSTEM_CALL(munmap, process, sizeof *process);
}

/* Before the library's own constructors, and after its destructors. */
__attribute__((used, section(".init_array.00000"))) static void (*start_first)(int, char **, char **) = start;
__attribute__((used, section(".fini_array.00000"))) static void (*stop_last)(void) = stop;
