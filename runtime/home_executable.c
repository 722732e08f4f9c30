/* The runtime in an executable holds the state of the process and of its threads, for its libraries too. */
#include "thread.h"

#include <errno.h>

#define THREAD_LOCAL __thread __attribute__((tls_model("local-exec")))

THREAD_LOCAL struct thread executable_thread;
THREAD_LOCAL struct control_thread_gates thread_gates __asm__(SYMBOL_NAME(SYMBOL_THREAD_GATES));
static THREAD_LOCAL uintptr_t word;
static THREAD_LOCAL uintptr_t trace_cursor;

static struct process process;

/* glibc has made this system call already, so a seccomp filter allows it. */
static uint64_t mark_limit(void)
{
    return system_limit(RLIMIT_LOCKS);
}

static void start(int argument_count, char **arguments, char **environment)
{
    int saved_errno = errno;

    (void)argument_count;
    (void)arguments;
    process.control.thread_word_offset = (char *)&word - thread_pointer();
    process.thread_offset = (char *)&executable_thread - thread_pointer();
    process.idle_offset = (char *)&thread_gates.idle - thread_pointer();
    process.counting_offset = (char *)&thread_gates.counting - thread_pointer();
    process.trace_offset = (char *)&trace_cursor - thread_pointer();
    this_module.is_executable = true;
    interpose_start(&process);
    module_start(&process, environment, mark_limit);
    errno = saved_errno;
}

/* Runs before the constructors of every library. */
__attribute__((used, section(".preinit_array"))) static void (*start_first)(int, char **, char **) = start;

static void stop(void)
{
    process_before_exit(&process);
}

__attribute__((used, section(".fini_array.00000"))) static void (*stop_last)(void) = stop;
