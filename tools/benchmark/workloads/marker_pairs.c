/* The loop that markers.c times. It is built into the executable, or as a shared library. */
#include <dbmbpf.h>

void pass_markers(int pairs)
{
    for (int pair = 0; pair < pairs; pair++) {
        DBMBPF_BEGIN("empty");
        DBMBPF_END("empty");
    }
}
