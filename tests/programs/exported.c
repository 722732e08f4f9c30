/* Nested regions, a second thread, and a region with each name given. */
#include "spend.h"

#include <dbmbpf.h>
#include <pthread.h>

NOINLINE static void inner(long units)
{
    DBMBPF_BEGIN("inner");
    spend(units);
    DBMBPF_END("inner");
}

static void *work(void *unused)
{
    inner(opaque(30000));
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;

    DBMBPF_BEGIN("outer");
    spend(opaque(100000));
    inner(opaque(20000));
    DBMBPF_END("outer");
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
    for (int i = 1; i < argc; i++) {
        DBMBPF_BEGIN(argv[i]);
        spend(opaque(i));
        DBMBPF_END(argv[i]);
    }
    return 0;
}
