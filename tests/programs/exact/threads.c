/* Threads that run the same code at once, and that end by returning or by pthread_exit. */
#include "../common.h"
#include <pthread.h>
#include <stdio.h>

enum {
    WAVES = 3,
    THREADS = 4
};

NOINLINE static long step(long n, long limit)
{
    if (n == limit && limit % 2)
        pthread_exit(NULL);
    return n % 3 ? n : -n;
}

static void *work(void *argument)
{
    long *cell = argument, limit = *cell;

    for (long n = 0; n <= limit; n++)
        *cell += step(n, limit);
    return NULL;
}

int main(void)
{
    long total = 0;

    for (int wave = 0; wave < WAVES; wave++) {
        pthread_t threads[THREADS];
        long cells[THREADS];

        for (int i = 0; i < THREADS; i++) {
            cells[i] = 20000 + 1001 * i + wave;
            pthread_create(&threads[i], NULL, work, &cells[i]);
        }
        for (int i = 0; i < THREADS; i++) {
            pthread_join(threads[i], NULL);
            total += cells[i];
        }
    }
    printf("%ld\n", total);
    return 0;
}
