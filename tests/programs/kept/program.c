/*
 * The program of the recordings in tests/recordings. `program ROUNDS` has threads, a child, nested regions,
 * regions that are named at run time, and a library.
 */
#include <dbmbpf.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE 512

void library_copy(char *to, const char *from, long size);

static long rounds;

static long add(long a, long b)
{
    return a + b;
}

static long subtract(long a, long b)
{
    return a - b;
}

__attribute__((noinline)) static long fold(const char *bytes, long round)
{
    static long (*volatile steps[])(long, long) = {add, subtract};
    long sum = 0;

    DBMBPF_SCOPE("fold");
    for (long i = 0; i < SIZE / (1 + round % 2); i += 8)
        sum = steps[i % 3 == 0](sum, bytes[i]);
    return sum;
}

static void *work(void *unused)
{
    static const char *volatile parities[] = {"even", "odd"};
    char from[SIZE] = {1}, to[SIZE];

    for (long i = 0; i < rounds; i++) {
        DBMBPF_SCOPE("round");
        library_copy(to, from, SIZE);
        DBMBPF_SCOPE(parities[i % 2]);
        from[i % SIZE] = (char)fold(to, i);
    }
    return unused;
}

int main(int count, char **words)
{
    pthread_t thread;

    rounds = count > 1 ? strtol(words[1], NULL, 10) : 1;
    if (fork() == 0)
        return work(NULL) != NULL;
    pthread_create(&thread, NULL, work, NULL);
    work(NULL);
    pthread_join(thread, NULL);
    return wait(NULL) < 0;
}
