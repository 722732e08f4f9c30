/*
 * A program here runs the scenario that its first argument names, and ends with status 0 if all was as it is
 * without dbmbpf. It then spends LAST_UNITS, which shows whether it was counted to the end.
 */
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "../spend.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (perror(#condition), _exit(1)))
#define LAST_UNITS 7
#define PAGE 4096UL

struct scenario {
    const char *name;
    void (*play)(void);
};

static char **arguments;

#define SCENARIO(name)                                                                                       \
    static void name(void);                                                                                  \
    __attribute__((used, section("scenarios"))) static const struct scenario scenario_##name = {#name,       \
                                                                                                name};       \
    static void name(void)

SCENARIO(nothing) {}

int main(int argc, char **argv) // NOLINT(misc-definitions-in-headers): each program is one file
{
    extern const struct scenario first __asm__("__start_scenarios"), end __asm__("__stop_scenarios");
    const struct scenario *volatile scenario = &first;

    arguments = argv;
    while (argc > 1 && scenario != &end && strcmp(scenario->name, argv[1]) != 0)
        scenario++;
    REQUIRE(scenario != &end);
    scenario->play();
    spend(LAST_UNITS);
    return 0;
}

static inline void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
    struct sigaction action = {0};

    action.sa_sigaction = handler;
    action.sa_flags = SA_SIGINFO | flags;
    REQUIRE(sigaction(number, &action, NULL) == 0);
}

static inline pthread_t start(void *(*body)(void *), void *argument)
{
    pthread_t thread;

    REQUIRE(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

static inline int status_of(pid_t child)
{
    int status = -1;

    while (waitpid(child, &status, 0) != child)
        REQUIRE(errno == EINTR);
    return status;
}

/* Returns once the thread, which gives its ID in `tid`, sleeps in that system call. */
static inline void await_call(const volatile pid_t *tid, long number)
{
    for (bool is_there = false; !is_there; usleep(200)) {
        char text[64];

        snprintf(text, sizeof text, "/proc/%d/syscall", *tid);
        FILE *file = fopen(text, "r");

        is_there =
            file && fgets(text, sizeof text, file) && text[0] != 'r' && strtol(text, NULL, 10) == number;
        if (file)
            fclose(file);
    }
}

/* Makes the process leave its twins. */
static inline void run_generated_code(void)
{
    static const uint8_t code[] = {0x8d, 0x04, 0x3f, 0xc3}; /* lea (%rdi,%rdi),%eax; ret */
    void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    REQUIRE(((int (*)(int))memcpy(page, code, sizeof code))(21) == 42);
}
