/*
 * Has a region for each way to leave annotated code, and some that stay in it. With an argument it also calls
 * code that it has generated.
 */
#include "common.h"

#include <dbmbpf.h>
#include <stdlib.h>
#include <sys/mman.h>

#define TIMES 7

static const char *volatile number = "12345";
static volatile long sink;

NOINLINE static long triple(long value)
{
    return 3 * opaque(value);
}

NOINLINE static void choose(long value)
{
    switch (value) {
    case 0:
        sink += 3;
        break;
    case 1:
        sink ^= 5;
        break;
    case 2:
        sink *= 7;
        break;
    case 3:
        sink <<= 1;
        break;
    case 4:
        sink |= 9;
        break;
    default:
        sink = triple(value);
    }
}

NOINLINE static long parse(void)
{
    return strtol(number, NULL, 10);
}

/* With -Os the call becomes a conditional jump. */
NOINLINE static void seed_if(long condition)
{
    if (condition)
        srand(condition);
}

NOINLINE __attribute__((naked)) static void without_twin(void)
{
    __asm__("ret");
}

static void run_generated_code(void)
{
    unsigned char *code =
        mmap(NULL, 1, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    *code = 0xc3; /* ret */
    ((void (*)(void))code)();
}

#define REGION(name, statement)                                                                              \
    do {                                                                                                     \
        DBMBPF_SCOPE(name);                                                                                  \
        statement;                                                                                           \
    } while (0)

int main(int argc, char **argv)
{
    int (*volatile pointer)(void) = rand;

    escape(argv);
    for (long i = 0; i < TIMES; i++) {
        REGION("own call", sink = triple(i));
        REGION("jump table", choose(opaque(i)));
        REGION("not taken", seed_if(opaque(0)));
        REGION("taken", seed_if(opaque(1)));
        REGION("tail call", sink = parse());
        REGION("no twin", without_twin());
        REGION("pointer", sink = pointer());
        /* NOLINTNEXTLINE(cert-msc30-c,cert-msc50-cpp): any call into libc would do */
        REGION("outer", REGION("library", sink = rand()));
    }
    if (argc > 1)
        run_generated_code();
    return 0;
}
