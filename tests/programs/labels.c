/* Two interpreters with constant tables of labels. One only jumps by its table; one looks at what it loads.
 */
#include "spend.h"
#include <stdio.h>

NOINLINE long only_jumps(const unsigned char *next)
{
    static const void *const handlers[] = {&&small, &&large, &&stop};
    long total = 0;

    goto *handlers[*next++];
small:
    spend(1);
    total += 2;
    goto *handlers[*next++];
large:
    spend(10);
    total += 3;
    goto *handlers[*next++];
stop:
    return total;
}

NOINLINE long keeps_labels(const unsigned char *next)
{
    static const void *const handlers[] = {&&small, &&large, &&stop};
    static const void *volatile kept;
    long total = 0;

    goto *(kept = handlers[*next++]);
small:
    spend(1);
    total += kept == &&small ? 2 : 100;
    goto *(kept = handlers[*next++]);
large:
    spend(10);
    total += kept == &&large ? 3 : 100;
    goto *(kept = handlers[*next++]);
stop:
    return total;
}

int main(void)
{
    static unsigned char program[] = {0, 1, 0, 0, 1, 2};

    escape(program);
    printf("%ld %ld\n", only_jumps(program), keeps_labels(program));
    return 0;
}
