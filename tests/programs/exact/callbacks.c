/* Code that the C library calls. */
#include "../common.h"
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    COUNT = 400
};

static int values[COUNT];
static long total;

static int compare(const void *left, const void *right)
{
    int a = *(const int *)left, b = *(const int *)right;
    return (a > b) - (a < b);
}

/* Goes through the library once more. */
static int compare_by_middle_digit(const void *left, const void *right)
{
    int a = *(const int *)left, b = *(const int *)right;
    int digits[] = {a % 10, a / 10 % 10, b % 10};

    qsort(digits, 3, sizeof *digits, compare);
    total += digits[1];
    return -compare(left, right);
}

static void visit(const void *node, VISIT order, int depth)
{
    if (order == postorder || order == leaf)
        total += **(int *const *)node * depth;
}

static void fill(void)
{
    unsigned state = 1;

    for (int i = 0; i < COUNT; i++)
        values[i] = (int)(next_random(&state) % 1000);
}

int main(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    void *tree = NULL;

    pthread_once(&once, fill);
    qsort(values, COUNT, sizeof *values, compare_by_middle_digit);
    qsort(values, COUNT, sizeof *values, compare);
    for (int i = 0; i < COUNT; i++)
        total += lfind(&i, values, &(size_t){20}, sizeof *values, compare) != NULL;
    for (int i = 0; i < COUNT; i += 3)
        tsearch(&values[i], &tree, compare);
    twalk(tree, visit);
    printf("%ld\n", total);
    return 0;
}
