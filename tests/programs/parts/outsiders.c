/* Uses so many milliseconds of CPU time, inside a region, in code that is not annotated. */
#include "../puppet.h"
#include <time.h>

unsigned foreign_work(long rounds);

long perform_more(const char *command, __attribute__((unused)) const char *text, long number)
{
    DBMBPF_SCOPE("outsiders");
    unsigned seed = 1;

    for (clock_t end = clock() + number * (CLOCKS_PER_SEC / 1000); clock() < end;) {
        if (is(command, "in-foreign-code"))
            foreign_work(1000000);
        for (int i = 0; i < 100000 && is(command, "in-libc"); i++)
            rand_r(&seed);
    }
    spend(10);
    return 0;
}
