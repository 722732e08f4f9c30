/* Linked into a program, this gives it a region. So the rest of it is no longer counted. */
#include <dbmbpf.h>

__attribute__((constructor)) static void pass_once(void)
{
    DBMBPF_BEGIN("once");
    DBMBPF_END("once");
}
