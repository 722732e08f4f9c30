/* A library whose regions are named after -DNAME="...". Its constructor spends 1, and its destructor 2. */
#include "puppet.h"

#ifndef NAME
#define NAME "plugin"
#endif

__attribute__((constructor)) static void arrive(void)
{
    DBMBPF_SCOPE(NAME "-arrives");
    spend(1);
}

__attribute__((destructor)) static void depart(void)
{
    DBMBPF_SCOPE(NAME "-departs");
    spend(2);
}

/* Returns where it ran. */
long plugin_spend(long units)
{
    DBMBPF_SCOPE(NAME);
    spend(units);
    return here();
}
