#include "common.h"
#include <dbmbpf.h>

enum {
    COUNT = 100000
};

static double from[COUNT], to[COUNT];

int main(void)
{
    for (int i = 0; i < COUNT; i++)
        from[i] = i;
    escape(from);
    DBMBPF_BEGIN("scale");
    for (int i = 0; i < COUNT; i++)
        to[i] = 3 * from[i];
    DBMBPF_END("scale");
    escape(to);
    return 0;
}
