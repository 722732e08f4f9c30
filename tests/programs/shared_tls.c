/* A thread from a raw clone, which has its parent's thread pointer. */
#define _GNU_SOURCE
#include "spend.h"
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

static _Alignas(16) char stack[1 << 16];

static int child(void *unused)
{
    (void)unused;
    spend(30);
    return 42;
}

int main(void)
{
    int status = 0;

    spend(4);
    waitpid(clone(child, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL), &status, 0);
    spend(100);
    return WEXITSTATUS(status);
}
