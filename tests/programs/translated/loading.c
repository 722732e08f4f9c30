/* Loads each library that is named, calls it, and unloads it. With -DLIBRARY=N, this is such a library. */
#include "../common.h"
#include <dlfcn.h>
#include <stdio.h>

#ifdef LIBRARY

static __thread long total;

long work(void)
{
    for (long i = 0; i < opaque(LIBRARY); i++)
        total += i % LIBRARY;
    return total;
}

#else

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_LAZY);

        printf("%ld\n", ((long (*)(void))dlsym(library, "work"))());
        dlclose(library);
    }
    return 0;
}

#endif
