/*
 * usage: step OUTPUT COMMAND...
 *
 * Runs a command one instruction at a time, from its loader's first, and ends with the command's status. Only
 * its first thread is followed, and it must not exec. OUTPUT gets a line for each instruction that ran: its
 * offset in its file, its class, its executions, loads, stores, bytes read and bytes written, and the file.
 *
 * An instruction counts when it completes, so one that faults does not. A `rep` counts once.
 */
#include "masks.h"

#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define SLOTS (1UL << 20)
#define LONGEST_LINE 4400

struct place {
    uint64_t address;
    uint64_t offset;
    char *file;
    const char *class;
    struct decoded code;
    uint64_t executions, loads, stores, read_bytes, written_bytes;
    struct place *next;
};

static pid_t child;
static FILE *output;
static struct place *slots[SLOTS];

static void find_file(struct place *place)
{
    char line[LONGEST_LINE];

    snprintf(line, sizeof line, "/proc/%d/maps", child);
    FILE *maps = fopen(line, "re");

    while (maps && !place->file && fgets(line, sizeof line, maps)) {
        char *rest = line;
        uint64_t start = strtoul(rest, &rest, 16), end = strtoul(rest + 1, &rest, 16);

        if (place->address < start || place->address >= end)
            continue;
        place->offset = place->address - start + strtoul(rest + strlen(" r-xp "), NULL, 16);
        place->file = strdup(rest + strcspn(rest, "/[\n"));
    }
    if (!maps || fclose(maps) != 0)
        err(1, "cannot read the command's mappings");
}

static struct place *place_at(uint64_t address)
{
    struct place **slot = &slots[address % SLOTS], *place = *slot;
    long words[3];
    ZydisDecoder decoder;

    while (place && place->address != address)
        place = place->next;
    if (place)
        return place;
    if (!(place = malloc(sizeof *place)))
        err(1, "no memory");
    *place = (struct place){.address = address, .next = *slot};
    find_file(place);
    for (size_t i = 0; i < 3; i++)
        words[i] = ptrace(PTRACE_PEEKTEXT, child, (address & -8UL) + 8 * i, 0);
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderDecodeFull(&decoder, (char *)words + address % 8, ZYDIS_MAX_INSTRUCTION_LENGTH,
                           &place->code.instruction, place->code.operands);
    place->class = classify(&place->code);
    return *slot = place;
}

static void write_and_forget_places(void)
{
    for (size_t i = 0; i < SLOTS; i++) {
        for (struct place *place; (place = slots[i]); free(place)) {
            if (place->file)
                fprintf(output, "%lu %s %lu %lu %lu %lu %lu %s", place->offset, place->class,
                        place->executions, place->loads, place->stores, place->read_bytes,
                        place->written_bytes, place->file);
            slots[i] = place->next;
            free(place->file);
        }
    }
}

/* Whether a SIGTRAP only says that a signal handler is about to start. */
static bool starts_handler(void)
{
    siginfo_t info;

    return ptrace(PTRACE_GETSIGINFO, child, 0, &info) == 0 && info.si_code == SIGTRAP;
}

/* Runs one instruction, or one element of a `rep`. Updates the registers, and the signal to pass on. */
static int step(struct user_regs_struct *registers, int *signal)
{
    const struct user_regs_struct before = *registers;
    struct place *place = place_at(before.rip);
    ZydisMnemonic mnemonic = place->code.instruction.mnemonic;
    long call = mnemonic == ZYDIS_MNEMONIC_SYSCALL ? (long)before.rax : -1;
    struct accesses reads = find_accesses(&place->code, ZYDIS_OPERAND_ACTION_MASK_READ);
    struct accesses writes = find_accesses(&place->code, ZYDIS_OPERAND_ACTION_MASK_WRITE);
    int status = 0;

    apply_mask(child, &place->code, &reads, true);
    apply_mask(child, &place->code, &writes, false);
    /* dbmbpf answers this call with ENOSYS, as the kernel does one that has no number. */
    if (call == SYS_rseq)
        ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.rax), -1L);
    if (ptrace(PTRACE_SINGLESTEP, child, 0, *signal) != 0 || waitpid(child, &status, 0) != child)
        err(1, "cannot make a step");
    bool is_stopped = WIFSTOPPED(status), is_trap = is_stopped && WSTOPSIG(status) == SIGTRAP;
    bool has_run = WIFEXITED(status) || (is_trap && !(*signal && starts_handler()));

    if (is_stopped)
        ptrace(PTRACE_GETREGS, child, 0, registers);
    *signal = is_stopped && (!is_trap || (has_run && mnemonic == ZYDIS_MNEMONIC_INT3)) ? WSTOPSIG(status) : 0;
    bool repeats = strcmp(place->class, "rep") == 0;
    uint64_t times = repeats ? before.rcx - registers->rcx : has_run;

    if (is_trap && !has_run)
        return status;
    place->executions += has_run && !(repeats && registers->rip == before.rip);
    place->loads += times * reads.count;
    place->stores += times * writes.count;
    place->read_bytes += times * reads.bytes;
    place->written_bytes += times * writes.bytes;
    /* Other code may come to the same addresses. */
    if (call == SYS_munmap)
        write_and_forget_places();
    return status;
}

int main(int argc, char **argv)
{
    struct user_regs_struct registers;
    int status = 0, signal = 0;

    if (argc < 3 || !(output = fopen(argv[1], "we")))
        errx(2, "usage: step OUTPUT COMMAND...");
    if ((child = fork()) == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execvp(argv[2], argv + 2);
        err(127, "cannot run %s", argv[2]);
    }
    if (waitpid(child, &status, 0) != child || ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_EXITKILL) != 0 ||
        ptrace(PTRACE_GETREGS, child, 0, &registers) != 0)
        err(1, "cannot trace %s", argv[2]);
    while (WIFSTOPPED(status))
        status = step(&registers, &signal);
    write_and_forget_places();
    if (fclose(output) != 0)
        err(1, "cannot write %s", argv[1]);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
