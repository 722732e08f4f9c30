/* The library of program.c. */
#include <dbmbpf.h>
#include <string.h>

void library_copy(char *to, const char *from, long size)
{
    DBMBPF_SCOPE("copy");
    memcpy(to, from, size);
    for (long i = 0; i < size; i += 64)
        to[i]++;
}
