/*
 * After "start LIBRARY", threads fork, load that build of plugin.c and start threads, for good, and check a
 * calculation each time. "progress" answers once each has done a whole round more.
 */
#include "../puppet.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum activity {
    FORKING,
    LOADING,
    THREADING,
    ACTIVITY_COUNT
};

static atomic_long rounds[ACTIVITY_COUNT];
static atomic_bool stopping;
static pthread_t threads[ACTIVITY_COUNT];
static char *library;
static double expected;

NOINLINE static double calculate(void)
{
    DBMBPF_SCOPE("calculate");
    unsigned state = (unsigned)opaque(1);
    double sum = 0;

    for (int i = 0; i < 200; i++) {
        spend(next_random(&state) % 4);
        sum = sum / 3 + state;
    }
    return sum;
}

static void *check(void *nothing)
{
    REQUIRE(calculate() == expected);
    return nothing;
}

static void fork_once(void)
{
    int status;
    pid_t child = fork();

    if (child == 0)
        _exit(check(NULL) != NULL);
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void load_once(void)
{
    void *handle = dlopen(library, RTLD_NOW);

    REQUIRE(handle);
    ((long (*)(long))dlsym(handle, "plugin_spend"))(10);
    REQUIRE(dlclose(handle) == 0);
}

static void start_thread_once(void)
{
    DBMBPF_SCOPE("starter");
    pthread_t thread;

    REQUIRE(pthread_create(&thread, NULL, check, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void *keep_busy(void *argument)
{
    enum activity activity = (enum activity)(long)argument;

    for (; !stopping; rounds[activity]++) {
        if (activity == FORKING)
            fork_once();
        else if (activity == LOADING)
            load_once();
        else
            start_thread_once();
        check(NULL);
        usleep(1000); /* leaves the collector, and other tests, some processor time */
    }
    return NULL;
}

long perform_more(const char *command, const char *text, __attribute__((unused)) long number)
{
    if (is(command, "start")) {
        library = strdup(text);
        expected = calculate();
    }
    stopping = is(command, "stop");
    for (long activity = 0; activity < ACTIVITY_COUNT; activity++) {
        if (is(command, "start"))
            REQUIRE(pthread_create(&threads[activity], NULL, keep_busy, (void *)activity) == 0);
        else if (stopping)
            pthread_join(threads[activity], NULL);
        for (long seen = rounds[activity]; !stopping && rounds[activity] < seen + 2;)
            usleep(1000);
    }
    return 0;
}
