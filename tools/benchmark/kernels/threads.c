/*
 * A load like a server's: workers that sort, and hand the same work to short threads and to children. It goes
 * on past its rounds until its input closes, and fails if a result ever changes.
 */
#include "../rounds.h"
#include <poll.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __DBMBPF__
#include <dbmbpf.h>
#else
#define DBMBPF_SCOPE(name)
#endif

enum {
    WORKERS = 4,
    ITEMS = 4000
};

static unsigned items[ITEMS];
static unsigned long expected;
static long rounds;

static int compare(const void *left, const void *right)
{
    unsigned a = *(const unsigned *)left, b = *(const unsigned *)right;

    return (a > b) - (a < b);
}

static unsigned long digest(void)
{
    DBMBPF_SCOPE("digest");
    unsigned sorted[ITEMS];
    unsigned long sum = 0;

    for (int i = 0; i < ITEMS; i++)
        sorted[i] = items[i];
    qsort(sorted, ITEMS, sizeof *sorted, compare);
    for (int i = 0; i < ITEMS; i++)
        sum = sum * 31 + sorted[i];
    return sum;
}

static void *check(void *nothing)
{
    if (digest() != expected)
        abort();
    return nothing;
}

static void serve(long round)
{
    DBMBPF_SCOPE("serve");
    pthread_t thread;
    int status;

    if (round % 64 == 0) {
        pid_t child = fork();

        if (child == 0)
            _exit(check(NULL) != NULL);
        if (waitpid(child, &status, 0) != child || status != 0)
            abort();
    } else if (round % 8 == 0) {
        if (pthread_create(&thread, NULL, check, NULL) != 0 || pthread_join(thread, NULL) != 0)
            abort();
    } else {
        check(NULL);
    }
}

static void *work(void *nothing)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};

    for (long round = 0; round < rounds || poll(&input, 1, 0) == 0; round++)
        serve(round);
    return nothing;
}

int main(int argc, char **argv)
{
    pthread_t workers[WORKERS];

    rounds = rounds_wanted(argc, argv);
    for (int i = 0; i < ITEMS; i++)
        items[i] = random_below(1000000);
    expected = digest();
    for (int i = 0; i < WORKERS; i++)
        if (pthread_create(&workers[i], NULL, work, NULL) != 0)
            abort();
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
    printf("%lx\n", expected);
    return EXIT_SUCCESS;
}
