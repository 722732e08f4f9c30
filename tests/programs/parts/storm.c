/* "storm N" passes markers until N signals have come, whose handler has markers too, and stays in a region.
 */
#include "../puppet.h"
#include <signal.h>
#include <sys/time.h>

static volatile sig_atomic_t signals;

static void on_timer(__attribute__((unused)) int number)
{
    DBMBPF_SCOPE("handler");
    DBMBPF_SCOPE(signals % 2 ? "odd" : "even");
    signals++;
}

NOINLINE static void pass_markers(const char *name)
{
    DBMBPF_SCOPE("round");
    DBMBPF_SCOPE(name);
    DBMBPF_SCOPE("innermost");
}

long perform_more(const char *command, const char *text, long number)
{
    DBMBPF_SCOPE("storm");

    REQUIRE(is(command, "storm"));
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL);
    while (signals < number)
        pass_markers(text);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    answer(0);
    obey();
    return 0;
}
