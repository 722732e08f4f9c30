#include "start/executable.h"

#include "arch/arch.h"
#include "layout/control.h"
#include "layout/symbols.h"
#include "lifecycle/libraries.h"
#include "start/interpose.h"
#include "start/module_start.h"
#include "state/process.h"
#include "state/this_thread.h"
#include "system/system_call.h"
#include "system/thread_local.h"

#include <errno.h>

#define THREAD_LOCAL __thread __attribute__((tls_model("local-exec")))

THREAD_LOCAL struct control_thread_gates thread_gates __asm__(SYMBOL_NAME(SYMBOL_THREAD_GATES));
static THREAD_LOCAL uintptr_t thread_word;
static THREAD_LOCAL uintptr_t trace_cursor;

static struct runtime_process executable_process;

#ifdef RUNTIME_FOR_OTHER_COMPILERS
int64_t executable_gates_offset(void)
{
    return arch_thread_gates_offset();
}
#endif

/* glibc has made this system call already, so any seccomp filter allows it. */
static uint64_t exec_mark_from_limit(void)
{
    return system_limit(RLIMIT_LOCKS);
}

static void start(int argument_count, char **arguments, char **environment)
{
    int saved_errno = errno;

    (void)argument_count;
    (void)arguments;
    executable_process.control.thread_word_offset = (char *)&thread_word - thread_pointer();
    executable_process.thread_offset = (char *)&executable_thread - thread_pointer();
    executable_process.idle_offset = (char *)&thread_gates.idle - thread_pointer();
    executable_process.counting_offset = (char *)&thread_gates.counting - thread_pointer();
    executable_process.trace_offset = (char *)&trace_cursor - thread_pointer();
    this_module.is_executable = true;
    /* The archive for other compilers cannot define syscall(). Linkers take a file from an archive for any
     * symbol that it defines, so a library that calls syscall() would get the executable's part too. */
#ifndef RUNTIME_FOR_OTHER_COMPILERS
    interpose_start(&executable_process);
#endif
    module_start(&executable_process, environment, exec_mark_from_limit);
    errno = saved_errno;
}

/* Runs before the constructors of every library. */
__attribute__((used, section(".preinit_array"))) static void (*start_first)(int, char **, char **) = start;

static void stop(void)
{
    libraries_before_exit(&executable_process);
}

__attribute__((used, section(".fini_array.00000"))) static void (*stop_last)(void) = stop;
