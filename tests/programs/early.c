/* Resolvers, which a static program runs before it has a thread pointer. */
#include <stdio.h>

int find_level(void);
void only_later(void);

/* Puts the runtime's variables far from the thread pointer. */
__thread char large[1 << 22];

static int plus_one(int value)
{
    return value + 1;
}

static int plus_two(int value)
{
    return value + 2;
}

static void *resolve(void)
{
    return find_level() ? plus_two : plus_one;
}

int plus(int value) __attribute__((ifunc("resolve")));

__attribute__((target_clones("avx2", "default"))) int twice(int value)
{
    return 2 * value;
}

int main(int count, char **words)
{
    (void)words;
    large[count] = 1;
    only_later();
    printf("%d %d\n", twice(plus(count)), find_level());
    return 0;
}
