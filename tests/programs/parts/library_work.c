/* Commands whose work is done in libc. */
#define _GNU_SOURCE
#include "../puppet.h"
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

#define PAGE 4096
#define NUMBERS 1000

static volatile sig_atomic_t signals;

static int compare(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

static void sort_numbers(void)
{
    static int numbers[NUMBERS];
    static unsigned state;

    for (int i = 0; i < NUMBERS; i++)
        numbers[i] = (int)next_random(&state);
    qsort(numbers, NUMBERS, sizeof *numbers, compare);
}

static void touch_pages(long count)
{
    char *memory = mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    REQUIRE(memory != MAP_FAILED);
    madvise(memory, count * PAGE, MADV_NOHUGEPAGE);
    DBMBPF_SCOPE("touch");
    memset(memory, 1, count * PAGE);
    escape(memory);
}

static void note_signal(__attribute__((unused)) int number)
{
    signals++;
}

long perform_more(const char *command, __attribute__((unused)) const char *text, long number)
{
    if (is(command, "touch")) {
        touch_pages(number);
        return 0;
    }
    DBMBPF_SCOPE("sort");
    signal(SIGALRM, note_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, is(command, "sort-under-signals") ? 500 : 0}},
              NULL);
    for (signals = 0; is(command, "sort") ? number-- > 0 : signals < number;)
        sort_numbers();
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    return 0;
}
