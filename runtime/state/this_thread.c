#include "state/this_thread.h"

#include "arch/asm_offsets.h"
#include "state/process.h"
#include "system/thread_local.h"

#ifdef RUNTIME_IN_EXECUTABLE
__thread struct runtime_thread executable_thread __attribute__((tls_model("local-exec")));
#else
struct runtime_thread *this_thread(void)
{
    const struct runtime_process *process = this_process();

    if (process->thread_offset)
        return (struct runtime_thread *)(thread_pointer() + process->thread_offset);
    if (!process->control.thread_word_offset)
        return NULL;
    uintptr_t word = *thread_local_word(process->control.thread_word_offset);

    return word == THREAD_REJECTED ? NULL : (struct runtime_thread *)word;
}
#endif
