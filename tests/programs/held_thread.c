/* The start of a thread that waits in plain code until it is released. Build this without dbmbpf. */
#include "held_thread.h"

void *run_when_released(void *data)
{
    struct held_thread *held = data;

    sem_wait(&held->released);
    if (held->function)
        held->function(held->units);
    return NULL;
}
