// Regions that an exception leaves. The argument names a scenario, as in regions.c.
#include "spend.h"
#include <cstring>
#include <dbmbpf.h>

NOINLINE static void throw_if_odd(long n)
{
    spend(1);
    if (n % 2)
        throw 1;
    spend(10);
}

NOINLINE static void in_scope(long n)
{
    DBMBPF_SCOPE("thrower");
    throw_if_odd(n);
}

// No clean-up runs here: the exception skips the END.
NOINLINE static void in_pair(long n)
{
    DBMBPF_BEGIN("thrower");
    throw_if_odd(n);
    DBMBPF_END("thrower");
}

template <void (*thrower)(long)> NOINLINE static void catch_each()
{
    for (long n = 0; n < opaque(4); n++) {
        try {
            thrower(n);
        } catch (int) {
            spend(200);
        }
    }
}

NOINLINE static void caught_inside()
{
    DBMBPF_SCOPE("catcher");
    catch_each<in_pair>();
}

NOINLINE static void same_function()
{
    for (long n = 0; n < opaque(4); n++) {
        try {
            DBMBPF_SCOPE("attempt");
            throw_if_odd(n);
        } catch (int) {
            spend(200);
        }
    }
}

NOINLINE static void named_at_run_time(const char *outer, const char *inner)
{
    DBMBPF_SCOPE(outer);
    for (long n = 0; n < opaque(4); n++) {
        try {
            throw_if_odd(n / 2);
            DBMBPF_BEGIN(inner);
            throw_if_odd(n);
            DBMBPF_END(inner);
        } catch (int) {
            spend(200);
        }
    }
}

int main(int argc, char **argv)
{
    const char *scenario = argv[argc - 1];

    if (std::strcmp(scenario, "scope") == 0)
        catch_each<in_scope>();
    else if (std::strcmp(scenario, "pair") == 0)
        catch_each<in_pair>();
    else if (std::strcmp(scenario, "caught_inside") == 0)
        caught_inside();
    else if (std::strcmp(scenario, "same_function") == 0)
        same_function();
    else if (std::strcmp(scenario, "named_at_run_time") == 0)
        named_at_run_time("outer", "inner");
    else
        return 2;
    spend(5000);
}
