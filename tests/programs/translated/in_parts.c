/* Answers each line like a puppet. Each time it calls work(), which a signal interrupts at another place. */
#define _GNU_SOURCE
#include "../common.h"
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#define TURNS 1000
#define PAGE_BYTES 4096
#define PAGES 3

static _Alignas(PAGE_BYTES) char pages[PAGES][PAGE_BYTES];

static void mend(int number)
{
    (void)number;
    mprotect(pages, sizeof pages, PROT_READ | PROT_WRITE);
}

NOINLINE static void work(void)
{
    for (int i = 0; i < TURNS; i++) {
        __builtin_ia32_rdtsc();
        *(volatile char *)pages[0] = 1;
        *(volatile char *)pages[1] = 1;
        *(volatile char *)pages[2] = 1;
    }
}

int main(void)
{
    char line[80];

    signal(SIGSEGV, mend);
    for (int i = 0; fgets(line, sizeof line, stdin); i++) {
        mprotect(pages[i % PAGES], PAGE_BYTES, PROT_NONE);
        work();
        puts("0");
        fflush(stdout);
    }
    return 0;
}
