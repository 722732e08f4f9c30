/*
 * Prints its arguments, copies its input to its output, and writes to its error stream. Then it exits with
 * its first argument or, if that is negative, dies of that signal. SIGTERM and SIGINT make it exit with 40
 * and their number.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void on_signal(int number)
{
    _exit(40 + number);
}

int main(int argc, char **argv)
{
    int ending = (int)strtol(argv[1], NULL, 10);

    signal(SIGTERM, on_signal);
    signal(SIGINT, on_signal);
    for (int i = 1; i < argc; i++)
        printf("[%s]", argv[i]);
    putchar('\n');
    fflush(stdout);
    for (int c; (c = getchar()) != EOF;)
        putchar(c);
    fflush(stdout);
    fputs("to the error stream\n", stderr);
    if (ending < 0)
        raise(-ending);
    return ending;
}
