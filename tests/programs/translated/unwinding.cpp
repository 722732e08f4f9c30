/* What looks at return addresses: exceptions, cancellation, backtraces and the dynamic loader. */
#include "scenario.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <poll.h>
#include <stdexcept>
#include <sys/epoll.h>
#include <sys/time.h>
#include <vector>

static volatile int destroyed, traces;
static volatile pid_t sleeper;

struct Witness {
    ~Witness() { destroyed = destroyed + 1; }
};

SCENARIO(exceptions)
{
    for (int i = 0; i < 100; i++) {
        try {
            Witness witness;
            (void)std::vector<int>().at(i);
        } catch (const std::out_of_range &) {
            REQUIRE(destroyed == i + 1);
        }
    }
}

static void *sleep_for_good(void *)
{
    Witness witness;

    sleeper = gettid();
    pause();
    return nullptr;
}

static void cancel_after(void (*action)())
{
    pthread_t thread = start(sleep_for_good, nullptr);
    void *result = nullptr;

    await_call(&sleeper, SYS_pause);
    action();
    REQUIRE(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
    REQUIRE(result == PTHREAD_CANCELED && destroyed == 1);
}

SCENARIO(cancel)
{
    cancel_after(nothing);
}

/* The thread fell asleep in a twin, and glibc installs its handler only at the first cancellation. */
SCENARIO(cancel_after_escape)
{
    cancel_after(run_generated_code);
}

static void *main_returns_to;

static void trace(int, siginfo_t *, void *)
{
    void *frames[64];
    int depth = backtrace(frames, 64);

    while (depth > 0 && frames[depth - 1] != main_returns_to)
        depth--;
    REQUIRE(depth > 0);
    traces = traces + 1;
}

SCENARIO(backtraces)
{
    struct itimerval timer = {{0, 300}, {0, 300}};

    main_returns_to = __builtin_return_address(0);
    trace(0, nullptr, nullptr);
    handle(SIGALRM, trace, 0);
    setitimer(ITIMER_REAL, &timer, nullptr);
    for (char text[32]; traces < 500;)
        snprintf(text, sizeof text, "%f", 1.0 / traces);
    signal(SIGALRM, SIG_IGN);
}

extern "C" int getpagesize() noexcept
{
    return reinterpret_cast<int (*)()>(dlsym(RTLD_NEXT, "getpagesize"))() + 1;
}

SCENARIO(next_symbol)
{
    REQUIRE(getpagesize() == PAGE + 1);
}

/* Each time, the library's last place has been taken. */
SCENARIO(reloading)
{
    for (int i = 0; i < 150; i++) {
        void *library = dlopen("libz.so.1", RTLD_NOW);
        auto bound = reinterpret_cast<long (*)(long)>(dlsym(library, "compressBound"));

        REQUIRE(bound && bound(0) == 13 && dlclose(library) == 0);
        if (i % 2)
            REQUIRE(mmap(nullptr, 24 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    }
}
