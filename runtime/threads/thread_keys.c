#include "threads/thread_keys.h"

#include "arch/arch.h"
#include "system/thread_local.h"

#include <pthread.h>

/* The part of glibc's descriptor of a thread that holds the values of the first keys. */
#define KEY_SEARCH_WORDS 192

/* Finds where glibc keeps a new key's value, by setting it and searching for it. Returns its offset from the
 * thread pointer, or 0. */
static int64_t take_key(pthread_key_t *key)
{
    const volatile uintptr_t *descriptor = (uintptr_t *)(thread_pointer() + arch_pthread_offset());
    int64_t offset = 0;

    if (pthread_key_create(key, NULL) != 0)
        return 0;
    pthread_setspecific(*key, &offset);
    for (size_t i = 0; i < KEY_SEARCH_WORDS; i++) {
        if (descriptor[i] == (uintptr_t)&offset)
            offset = arch_pthread_offset() + (int64_t)(i * sizeof *descriptor);
    }
    pthread_setspecific(*key, NULL);
    if (!offset)
        pthread_key_delete(*key);
    return offset;
}

bool thread_keys_take(struct runtime_process *process)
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

/* This goes through glibc, which only clears the values of a thread that has set one that way. */
void thread_keys_set_word(const struct runtime_process *process, uintptr_t value)
{
    struct vector_registers saved;

    arch_save_vector_registers(&saved);
    pthread_setspecific(process->thread_key, (void *)value);
    arch_restore_vector_registers(&saved);
}
