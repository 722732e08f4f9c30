/*
 * The dispatcher's start, which comes before the first instruction of a new program or its loader. If
 * anything fails, the program starts as if nothing had happened, and the collector finds that it never got in
 * touch.
 */
#include "collector/launch_page.h"
#include "dispatcher/actions.h"
#include "dispatcher/enter.h"
#include "dispatcher/escape.h"
#include "dispatcher/modules.h"
#include "dispatcher/recall.h"
#include "dispatcher/sets.h"
#include "dispatcher/system_calls.h"
#include "dispatcher/tables.h"
#include "lifecycle/arming.h"
#include "state/this_thread.h"
#include "system/system_call.h"
#include "system/thread_local.h"
#include "system/utility.h"

#include <elf.h>
#include <fcntl.h>

/* The room in each set for the counters of all modules is twice this. It takes addresses, not memory. */
#define COUNTERS_BYTES (60UL << 20)

static __thread __attribute__((tls_model("local-exec"))) uintptr_t thread_word;
static const Elf64_auxv_t *auxiliary_vector;

_Noreturn void dispatcher_start(uintptr_t *stack, uintptr_t entry, char *variable);

/* The runtime calls this too. */
unsigned long getauxval(unsigned long type)
{
    const Elf64_auxv_t *entry = auxiliary_vector;

    while (entry->a_type && entry->a_type != type)
        entry++;
    return entry->a_type ? entry->a_un.a_val : 0;
}

/* The stack has the number of arguments, then those and the environment, which both end in NULL. */
static void find_auxiliary_vector(const uintptr_t *stack)
{
    for (stack += stack[0] + 2; *stack++;)
        continue;
    auxiliary_vector = (const Elf64_auxv_t *)stack;
}

/* Call in the runtime. It is set up as for annotated libraries in a plain executable. */
__attribute__((noinline)) static bool start_runtime(char *variable)
{
    struct runtime_process *process = &translated.runtime;

    process->control.version = LAYOUT_VERSION;
    process->control.thread_word_offset = (char *)&thread_word - thread_pointer();
    process->thread_offset = (char *)&executable_thread - thread_pointer();
    process->has_counter_base = process->base_may_hold_number = process->sees_filters = true;
    process->keeps_arena = process->has_sparse_sets = true;
    process->library_counters_size = COUNTERS_BYTES;
    this_module.control.process = (uintptr_t)process;
    launch_find(process, (char *[]){variable, NULL});
    if (!process->launch_page)
        return false;
    launch_join_gate(process);
    return modules_connect(text_after(variable, LAUNCH_VARIABLE "=")) && tables_map() &&
           process_prepare(process) == CONTROL_OK;
}

static void add_segments(struct translated_thread *thread, long file, const Elf64_Phdr *headers,
                         uint64_t count, uintptr_t bias)
{
    for (const Elf64_Phdr *header = headers; header < headers + count && file >= 0; header++) {
        if (header->p_type == PT_LOAD && (header->p_flags & PF_X))
            modules_add(thread, (struct mapped_code){file, bias + header->p_vaddr, header->p_offset,
                                                     header->p_filesz, header->p_flags & PF_W});
    }
    SYSTEM_CALL(close, file);
}

/* For the loader and the vDSO, whose headers are at their start. */
static void add_library(struct translated_thread *thread, long file, const Elf64_Ehdr *header)
{
    const Elf64_Phdr *first = (const Elf64_Phdr *)((const char *)header + header->e_phoff);

    while (first->p_type != PT_LOAD)
        first++;
    add_segments(thread, file, (const Elf64_Phdr *)((const char *)header + header->e_phoff), header->e_phnum,
                 (uintptr_t)header - (first->p_vaddr & -PAGE_BYTES));
}

/* The vDSO has no file, so the translator gets a copy. Its section headers come last. */
static void add_vdso(struct translated_thread *thread, const Elf64_Ehdr *header)
{
    long file = SYSTEM_CALL(memfd_create, VDSO_MEMFD_NAME, MFD_CLOEXEC);

    /* This drops the page into which the collector wrote the dispatcher's first instructions. */
    SYSTEM_CALL(madvise, header, round_up(header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr), PAGE_BYTES),
                MADV_DONTNEED);
    SYSTEM_CALL(write, file, header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr));
    add_library(thread, file, header);
}

static void add_first_modules(struct translated_thread *thread)
{
    const Elf64_Phdr *headers = (const Elf64_Phdr *)getauxval(AT_PHDR);
    long file = SYSTEM_CALL(openat, AT_FDCWD, "/proc/self/exe", O_RDONLY | O_CLOEXEC);
    Elf64_Ehdr header = {0};

    if (file < 0)
        file = SYSTEM_CALL(openat, AT_FDCWD, getauxval(AT_EXECFN), O_RDONLY | O_CLOEXEC);
    SYSTEM_CALL(pread64, file, &header, sizeof header, 0);
    uintptr_t bias = getauxval(AT_ENTRY) - header.e_entry;

    add_segments(thread, file, headers, header.e_phnum, bias);
    for (int i = 0; i < header.e_phnum && getauxval(AT_BASE); i++) {
        if (headers[i].p_type == PT_INTERP)
            add_library(thread,
                        SYSTEM_CALL(openat, AT_FDCWD, bias + headers[i].p_vaddr, O_RDONLY | O_CLOEXEC),
                        (const Elf64_Ehdr *)getauxval(AT_BASE));
    }
    if (getauxval(AT_SYSINFO_EHDR))
        add_vdso(thread, (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR));
}

/* `variable` lies below the program's stack pointer, and is wiped, since that is all zeros at a start. */
void dispatcher_start(uintptr_t *stack, uintptr_t entry, char *variable)
{
    struct machine_state first = machine_first_state((uintptr_t)stack, entry);
    struct translated_thread *thread = NULL;
    bool is_ready = false;

    find_auxiliary_vector(stack);
    if (arch_has_counter_base() && system_limit(RLIMIT_AS) >= DISPATCHER_LEAST_ADDRESS_SPACE &&
        (thread = translated_thread_new())) {
        uintptr_t pointer = sets_enter_runtime(thread);

        is_ready = start_runtime(variable);
        machine_swap_thread_pointer(pointer);
        translated.collector = (long)text_to_number(path_last_part(variable));
    }
    zero_bytes(variable, (size_t)((char *)stack - variable));
    if (!is_ready)
        machine_escape(&first);
    thread->context.state = first;
    thread->context.reason = REASON_SIGNAL;
    thread->actions = &translated.actions;
    translated.translated_threads = 1;
    machine_set_counter_base(&thread->context, (uintptr_t)thread->context.home_words);
    actions_start(thread->actions);
    recall_allow(thread);
    system_calls_watch();
    add_first_modules(thread);
    if (sets_catch_up(thread))
        enter_twin(thread, entry, ENTRY_DIRECT);
    else
        escape_at(thread, entry, ESCAPE_MEMORY);
    machine_dispatch(&thread->context);
}
