/* Signal handlers jump out of the clock, to a sigsetjmp that was compiled without dbmbpf (-DPLAIN). */
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/time.h>

#define JUMPS 300

void work(int rounds);

#ifdef PLAIN
static sigjmp_buf start;
static volatile int jumps;

static void jump(int signal)
{
    jumps++;
    siglongjmp(start, signal);
}

int main(void)
{
    signal(SIGALRM, jump);
    sigsetjmp(start, 1);
    if (jumps < JUMPS)
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20}, NULL);
    do
        work(200000);
    while (jumps < JUMPS);
}
#else
void work(int rounds)
{
    for (volatile int i = 0; i < rounds; i++)
        ;
}
#endif
