/*
 * "storm N" begins a region with a signal after every instruction, passes more markers until N signals have
 * come from a timer, and takes commands in that region. The signals' handler has markers too.
 */
#include "../puppet.h"
#include "../timer.h"
#include <signal.h>
#include <x86intrin.h>

#define TRAP_FLAG 0x100ULL

static volatile sig_atomic_t signals, last_timer_signal;

static void handle(__attribute__((unused)) int number)
{
    DBMBPF_SCOPE("handler");
    DBMBPF_SCOPE(signals % 2 ? "odd" : "even");
    if (++signals == last_timer_signal)
        stop_timer();
}

NOINLINE static void toggle_stepping(void)
{
    __writeeflags(__readeflags() ^ TRAP_FLAG);
}

NOINLINE static void pass_markers(const char *name)
{
    DBMBPF_SCOPE("round");
    DBMBPF_SCOPE(name);
    DBMBPF_SCOPE("innermost");
}

long perform_more(const char *command, const char *text, long number)
{
    REQUIRE(is(command, "storm"));
    sigaction(SIGTRAP, &(struct sigaction){.sa_handler = handle}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handle}, NULL);

    toggle_stepping();
    DBMBPF_SCOPE("storm");
    pass_markers(text);
    toggle_stepping();
    REQUIRE(signals > 0);

    signals = 0;
    last_timer_signal = (sig_atomic_t)number;
    start_timer(100);
    while (signals < number)
        pass_markers(text);
    answer(0);
    obey();
    return 0;
}
