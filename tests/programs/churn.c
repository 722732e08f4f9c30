/*
 * Repeats one calculation on two threads until its input closes, and fails if the result ever changes.
 * The calculation has what a crossing between the two bodies could upset.
 */
#include "common.h"
#include <dbmbpf.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static atomic_bool stopping;

NOINLINE static double in_registers(long rounds)
{
    volatile long red_zone[8] = {0};
    long double extended = 1;
    double plain = 1;
    unsigned state = 1;

    for (long round = 0; round < rounds; round++) {
        for (long i = 0; i < opaque(5); i++) {
            switch (next_random(&state) % 5) {
            case 0:
                extended = extended / 2 + round;
                break;
            case 1:
                plain = plain / 3 + (double)i;
                break;
            case 2:
                red_zone[i] += round;
                break;
            case 3:
                state ^= red_zone[i];
                break;
            default:
                state += 3;
            }
        }
    }
    return (double)extended + plain + state;
}

NOINLINE static void jump_out(jmp_buf landing)
{
    DBMBPF_SCOPE("jump");
    longjmp(landing, 1);
}

NOINLINE static double calculate(void)
{
    DBMBPF_SCOPE("calculate");
    volatile double sum = 0;
    jmp_buf landing;

    for (volatile long n = 0; n < 50; n++) {
        sum += in_registers(n * 20);
        if (!setjmp(landing))
            jump_out(landing);
    }
    return sum;
}

static void *repeat(void *expected)
{
    while (!stopping)
        if (calculate() != *(double *)expected)
            abort();
    return NULL;
}

int main(void)
{
    double expected = calculate();
    pthread_t threads[2];

    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, repeat, &expected);
    puts("running");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    stopping = 1;
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
