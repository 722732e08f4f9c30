/*
 * A fiber that stops in the middle of its functions, and goes on wherever it is resumed. Each command lets it
 * take so many steps, of 3 units each, and answers with a sum over all its steps so far.
 */
#include "../puppet.h"
#include <pthread.h>
#include <ucontext.h>

static ucontext_t fiber, resumer;
static unsigned sum;
static int opens_regions;

NOINLINE static void step(unsigned *state)
{
    unsigned before = next_random(state);

    spend(3);
    swapcontext(&fiber, &resumer);
    for (unsigned i = 0; i < before % 7; i++)
        sum = sum * 31 + (unsigned)opaque(before + i);
}

static void live(void)
{
    for (unsigned state = 1;;) {
        if (opens_regions) {
            DBMBPF_SCOPE("fiber");
            step(&state);
        } else {
            step(&state);
        }
    }
}

static void *resume(void *steps)
{
    static char stack[1 << 18];

    if (!fiber.uc_stack.ss_sp) {
        getcontext(&fiber);
        fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
        makecontext(&fiber, live, 0);
    }
    for (long i = 0; i < (long)steps; i++)
        swapcontext(&resumer, &fiber);
    return NULL;
}

static void *resume_in_region(void *steps)
{
    DBMBPF_SCOPE("host");
    return resume(steps);
}

/* From plain_fiber_thread.c. */
__attribute__((weak)) int start_fiber_thread(ucontext_t *resumer, ucontext_t *fiber);
__attribute__((weak)) int resume_in_fiber_thread(void);

long perform_more(const char *command, const char *text, long number)
{
    pthread_t thread;

    opens_regions = strstr(text, "marked") != NULL;
    if (is(command, "resume")) {
        resume((void *)number);
    } else if (is(command, "resume-in-region")) {
        resume_in_region((void *)number);
    } else if (is(command, "start-plain-thread")) {
        DBMBPF_SCOPE("host");
        resume((void *)1);
        start_fiber_thread(&resumer, &fiber);
    } else if (is(command, "resume-in-plain-thread")) {
        resume_in_fiber_thread();
    } else {
        REQUIRE(is(command, "resume-in-thread") || is(command, "resume-in-thread-in-region"));
        pthread_create(&thread, NULL, is(command, "resume-in-thread") ? resume : resume_in_region,
                       (void *)number);
        pthread_join(thread, NULL);
    }
    return sum;
}
