/* Regions that are named at run time. */
#include "../puppet.h"

NOINLINE static void in_scope(const char *name)
{
    DBMBPF_SCOPE(name);
    spend(10);
}

NOINLINE static void in_pair(const char *name)
{
    DBMBPF_BEGIN(name);
    spend(10);
    DBMBPF_END(name);
}

/* The name is gone before the region ends. */
NOINLINE static void under_fleeting_name(const char *text)
{
    char *name = strdup(text);

    escape(name);
    DBMBPF_SCOPE(name);
    explicit_bzero(name, strlen(name));
    free(name);
    spend(10);
}

NOINLINE static void obey_under(const char *name)
{
    DBMBPF_SCOPE(name);
    answer(0);
    obey();
}

static void under_many_names(long count)
{
    char name[32];

    for (long i = 0; i < count; i++) {
        snprintf(name, sizeof name, "name-%ld", i);
        in_scope(name);
    }
}

long perform_more(const char *command, const char *text, long number)
{
    if (is(command, "scope"))
        in_scope(text);
    else if (is(command, "pair"))
        in_pair(text);
    else if (is(command, "fleeting"))
        under_fleeting_name(text);
    else if (is(command, "null"))
        in_scope((const char *)opaque(0));
    else if (is(command, "enter-named"))
        obey_under(text);
    else if (is(command, "many"))
        under_many_names(number);
    else
        abort();
    return 0;
}
