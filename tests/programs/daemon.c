/* Works, becomes a daemon by setsid and two forks, and works more once its input ends. Its status is argv[1].
 */
#include "spend.h"
#include <dbmbpf.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void work(long units)
{
    DBMBPF_BEGIN("work");
    spend(units);
    DBMBPF_END("work");
}

int main(int argc, char **argv)
{
    work(1);
    if (fork() != 0)
        return argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;
    if (setsid() < 0 || fork() != 0)
        _exit(0);
    work(20);
    printf("%d\n", getpid());
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    work(300);
    printf("%d\n", getppid());
    return 0;
}
