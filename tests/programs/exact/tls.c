/* Every model of thread-local storage. The linker rewrites some of these sequences. */
#include "../common.h"
#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#define MODEL(name) __attribute__((tls_model(name)))

__thread long general MODEL("global-dynamic") = 1;
static __thread long first_local MODEL("local-dynamic"), second_local[8] MODEL("local-dynamic");
__thread long initial MODEL("initial-exec") = 3;
#if defined(__PIC__) && !defined(__PIE__)
static __thread long nearest; /* a shared library cannot have the last model */
#else
static __thread long nearest MODEL("local-exec");
#endif

NOINLINE long *address_of_general(void)
{
    return &general;
}

NOINLINE static void update(long n)
{
    general += n;
    if (n % 3)
        first_local += second_local[n % 8]++;
    else
        initial ^= n;
    nearest += initial;
    errno = (int)n;
}

static void *work(void *result)
{
    for (long n = 0; n < opaque(200); n++) {
        update(n);
        *address_of_general() += errno;
    }
    *(long *)result = general + first_local + initial + nearest;
    return NULL;
}

int main(void)
{
    long ours, theirs;
    pthread_t thread;

    work(&ours);
    pthread_create(&thread, NULL, work, &theirs);
    pthread_join(thread, NULL);
    printf("%ld %ld\n", ours, theirs);
    return 0;
}
