/* Loads builds of plugin.c. "call" and "unload" are about the one that was loaded last. */
#define _GNU_SOURCE
#include "../puppet.h"
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

static void *loaded[16];
static int count;

/* Returns the library's address. */
static long load(const char *path)
{
    struct link_map *map;

    REQUIRE((loaded[count] = dlopen(path, RTLD_NOW)));
    REQUIRE(dlinfo(loaded[count++], RTLD_DI_LINKMAP, &map) == 0);
    return (long)map->l_addr;
}

static long call(long units)
{
    return ((long (*)(long))dlsym(loaded[count - 1], "plugin_spend"))(units);
}

static long unload(void)
{
    return dlclose(loaded[--count]);
}

static long reload(long times, const char *path)
{
    for (long i = 0; i < times; i++) {
        load(path);
        call(10);
        unload();
    }
    return dlopen(path, RTLD_NOW | RTLD_NOLOAD) == NULL;
}

/* A thread that outlives libraries. */
static pthread_barrier_t barrier;
static long units_for_resident;

static void *reside(__attribute__((unused)) void *nothing)
{
    for (;;) {
        pthread_barrier_wait(&barrier);
        call(units_for_resident);
        pthread_barrier_wait(&barrier);
    }
}

static long call_in_resident(long units)
{
    static pthread_t resident;

    if (!resident)
        REQUIRE(!pthread_barrier_init(&barrier, NULL, 2) && !pthread_create(&resident, NULL, reside, NULL));
    units_for_resident = units;
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return 0;
}

/* Needs a set for each of 1000 regions inside each of so many others. */
static long nest(long outer_count)
{
    char name[32];

    for (long outer = 0; outer < outer_count; outer++) {
        snprintf(name, sizeof name, "outer-%ld", outer);
        DBMBPF_SCOPE(name);
        for (int inner = 0; inner < 1000; inner++) {
            snprintf(name, sizeof name, "inner-%d", inner);
            DBMBPF_SCOPE(name);
            spend(1);
        }
    }
    return 0;
}

long perform_more(const char *command, const char *text, long number)
{
    if (is(command, "load"))
        return load(text);
    if (is(command, "nest"))
        return nest(number);
    if (is(command, "call"))
        return call(number);
    if (is(command, "call-in-resident"))
        return call_in_resident(number);
    if (is(command, "reload")) /* TIMES PATH; answers whether the library is really gone */
        return reload(number, strchr(text, ' ') + 1);
    REQUIRE(is(command, "unload"));
    return unload();
}
