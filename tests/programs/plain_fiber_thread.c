/* A thread that runs no annotated code until it takes over a fiber. Build this without dbmbpf. */
#include <pthread.h>
#include <semaphore.h>
#include <ucontext.h>

static pthread_t thread;
static sem_t asked;
static ucontext_t *from, *to;

static void *await_fiber(__attribute__((unused)) void *nothing)
{
    sem_wait(&asked);
    swapcontext(from, to);
    return NULL;
}

int start_fiber_thread(ucontext_t *resumer, ucontext_t *fiber)
{
    from = resumer;
    to = fiber;
    sem_init(&asked, 0, 0);
    return pthread_create(&thread, NULL, await_fiber, NULL);
}

int resume_in_fiber_thread(void)
{
    sem_post(&asked);
    return pthread_join(thread, NULL);
}
