/* Ways into and out of regions. The argument names one; test_markers.py knows what each must report. */
#include "spend.h"
#include <dbmbpf.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEEP = 10000,
    OUTSIDE = 5000
};

NOINLINE static void inner(void)
{
    DBMBPF_BEGIN("inner");
    spend(100);
    DBMBPF_END("inner");
}

NOINLINE static void nesting(void)
{
    for (long i = 0; i < opaque(3); i++) {
        DBMBPF_BEGIN("outer");
        for (long j = 0; j < opaque(2); j++) {
            DBMBPF_BEGIN("middle");
            spend(4);
            inner();
            spend(6);
            DBMBPF_END("middle");
        }
        spend(1);
        DBMBPF_END("outer");
    }
    inner();
}

NOINLINE static void descend(long depth)
{
    DBMBPF_BEGIN("descent");
    spend(1);
    if (depth > 1)
        descend(depth - 1);
    spend(2);
    DBMBPF_END("descent");
}

static void odd(long depth);

NOINLINE static void even(long depth)
{
    DBMBPF_SCOPE("even");
    odd(depth - 1);
    spend(1);
}

NOINLINE static void odd(long depth)
{
    DBMBPF_SCOPE("odd");
    spend(5);
    if (depth > 1)
        even(depth - 1);
    spend(5);
}

__attribute__((always_inline)) static inline void inlined(void)
{
    DBMBPF_BEGIN("inlined");
    spend(10);
    DBMBPF_END("inlined");
}

NOINLINE static void inlining(void)
{
    for (int i = 0; i < 5; i++)
        inlined();
    DBMBPF_BEGIN("caller");
    inlined();
    spend(1);
    inlined();
    DBMBPF_END("caller");
}

NOINLINE static void scopes(void)
{
    for (long i = 0;; i++) {
        DBMBPF_SCOPE("body");
        spend(1);
        if (i == opaque(1))
            continue;
        if (i == opaque(4))
            break;
        DBMBPF_SCOPE("rest");
        spend(10);
    }
}

/* Once this is inlined, the region must still end where the function did. */
static inline void search(long n)
{
    DBMBPF_BEGIN("search");
    spend(1);
    if (n % 2)
        return;
    spend(10);
    DBMBPF_END("search");
}

NOINLINE static void early_return(void)
{
    for (long n = 0; n < opaque(4); n++) {
        search(n);
        spend(1000);
    }
}

static jmp_buf landing;

NOINLINE static void jumper(void)
{
    DBMBPF_BEGIN("jumper");
    spend(10);
    if (opaque(1))
        longjmp(landing, 1);
    DBMBPF_END("jumper");
}

NOINLINE static void long_jump(void)
{
    for (volatile int i = 0; i < 3; i++) {
        DBMBPF_BEGIN("guard");
        spend(1);
        if (!setjmp(landing))
            jumper();
        spend(100);
        DBMBPF_END("guard");
        spend(1000);
    }
}

NOINLINE static void leave_by_exit(void)
{
    DBMBPF_SCOPE("outer");
    spend(1);
    DBMBPF_SCOPE("last");
    spend(10);
    exit(0);
}

static void called_back(void)
{
    DBMBPF_SCOPE("callback");
    spend(10);
}

NOINLINE static void callback(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    DBMBPF_SCOPE("library");
    pthread_once(&once, called_back);
    spend(1);
}

static void on_signal(int number)
{
    DBMBPF_SCOPE("handler");
    spend(number == SIGUSR1 ? 10 : 0);
}

NOINLINE static void signal_handler(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    DBMBPF_SCOPE("interrupted");
    for (int i = 0; i < 2; i++) {
        raise(SIGUSR1);
        spend(1);
    }
}

NOINLINE static void zray(void)
{
    for (long i = 0; i < opaque(2); i++) {
        __asm__ volatile("#ZRAY_ROI_BEGIN 1");
        spend(1);
        __asm__ volatile("#ZRAY_ROI_BEGIN 27");
        spend(10);
        __asm__ volatile("#ZRAY_ROI_END 27");
        __asm__ volatile("#ZRAY_ROI_END 1");
    }
}

int main(int argc, char **argv)
{
    const char *scenario = argv[argc - 1];

    spend(OUTSIDE);
    if (strcmp(scenario, "nesting") == 0)
        nesting();
    else if (strcmp(scenario, "recursion") == 0)
        descend(DEEP);
    else if (strcmp(scenario, "mutual_recursion") == 0)
        even(DEEP);
    else if (strcmp(scenario, "inlining") == 0)
        inlining();
    else if (strcmp(scenario, "scopes") == 0)
        scopes();
    else if (strcmp(scenario, "early_return") == 0)
        early_return();
    else if (strcmp(scenario, "long_jump") == 0)
        long_jump();
    else if (strcmp(scenario, "exit") == 0)
        leave_by_exit();
    else if (strcmp(scenario, "callback") == 0)
        callback();
    else if (strcmp(scenario, "signal_handler") == 0)
        signal_handler();
    else if (strcmp(scenario, "zray") == 0)
        zray();
    else
        return 2;
    spend(OUTSIDE);
    return 0;
}
