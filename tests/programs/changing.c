/* Arguments: NAME ENTRIES UNITS, any number of times. Each entry of that region spends so many units. */
#include "spend.h"
#include <dbmbpf.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    for (int i = 1; i + 2 < argc; i += 3) {
        long entries = strtol(argv[i + 1], NULL, 10), units = strtol(argv[i + 2], NULL, 10);

        for (long entry = 0; entry < entries; entry++) {
            DBMBPF_BEGIN(argv[i]);
            spend(units + (getenv("UNEVEN") ? entry * 7919 % units : 0));
            DBMBPF_END(argv[i]);
        }
    }
}
