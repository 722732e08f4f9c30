/* What puppet.c shares with the file from parts/ that may be linked with it. */
#pragma once

#include "spend.h"
#include <dbmbpf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Ends the program, and so fails the test, if something that it relies on does not hold. */
#define REQUIRE(condition) ((condition) ? (void)0 : (perror(#condition), abort()))

#ifdef __cplusplus
extern "C" {
#endif

/* Enters the region "work" so often, and spends 10 each time. Returns the thread's ID. */
long work(long entries);

void answer(long number);

/* Takes commands up to "leave". */
void obey(void);

/* The part's own commands. `number` is what `text` starts with. */
long perform_more(const char *command, const char *text, long number);

#ifdef __cplusplus
}
#endif

static inline int is(const char *command, const char *name)
{
    return strcmp(command, name) == 0;
}

extern const char __ehdr_start[] __attribute__((visibility("hidden")));

/* Where this very code runs, from the start of the module: in a twin or not. */
__attribute__((always_inline)) static inline long here(void)
{
    const char *address;

    __asm__ volatile("leaq 0(%%rip), %0" : "=r"(address));
    return address - __ehdr_start;
}
