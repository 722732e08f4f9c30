/*
 * Does what a processor with IBT and a shadow stack would, by single steps through the command's own code.
 * Prints each breach, and then how many indirect branches and returns it checked.
 *
 * The C library and the start files may lack the marking, so only targets between the two addresses given are
 * checked for endbr64, and only returns from there for their call.
 */
#include <Zydis/Zydis.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define ENDBR64 0xfa1e0ff3
#define MAX_DEPTH 4096

static struct {
    unsigned long slot, address;
} shadow[MAX_DEPTH];
static int depth;
static unsigned long start, end;
static long branches, returns;
static pid_t child;

static unsigned long peek(unsigned long address)
{
    return (unsigned long)ptrace(PTRACE_PEEKTEXT, child, address, 0);
}

static int is_checked(unsigned long address)
{
    return address >= start && address < end;
}

static void check_step(const struct user_regs_struct *before, const struct user_regs_struct *after)
{
    unsigned long code[] = {peek(before->rip), peek(before->rip + 8)};
    ZydisDecoder decoder;
    ZydisDecodedInstruction done;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, code, sizeof code, &done)))
        return;
    /* longjmp and the unwinder drop the entries of the frames that they leave. */
    while (depth && shadow[depth - 1].slot < before->rsp)
        depth--;
    if (done.mnemonic == ZYDIS_MNEMONIC_CALL && depth < MAX_DEPTH) {
        shadow[depth].slot = after->rsp;
        shadow[depth++].address = before->rip + done.length;
    } else if (done.mnemonic == ZYDIS_MNEMONIC_RET && is_checked(before->rip)) {
        returns++;
        if (!depth || shadow[depth - 1].address != after->rip)
            printf("return without a call at %llx\n", before->rip);
    }
    if ((done.mnemonic == ZYDIS_MNEMONIC_CALL || done.mnemonic == ZYDIS_MNEMONIC_JMP) &&
        !done.raw.imm[0].is_relative && !(done.attributes & ZYDIS_ATTRIB_HAS_NOTRACK) &&
        is_checked(after->rip)) {
        branches++;
        if ((unsigned)peek(after->rip) != ENDBR64)
            printf("no endbr64 at %llx\n", after->rip);
    }
}

/* The command stops itself with SIGSTOP where the steps are to begin. */
int main(int count, char **words)
{
    struct user_regs_struct before, after;
    int status = 0;

    if (count < 4)
        return EXIT_FAILURE;
    start = strtoul(words[1], NULL, 0);
    end = strtoul(words[2], NULL, 0);
    child = fork();
    if (child == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execv(words[3], words + 3);
        _exit(EXIT_FAILURE);
    }
    while (waitpid(child, &status, 0) > 0 && WIFSTOPPED(status) && WSTOPSIG(status) != SIGSTOP)
        ptrace(PTRACE_CONT, child, 0, 0);
    ptrace(PTRACE_GETREGS, child, 0, &before);
    while (ptrace(PTRACE_SINGLESTEP, child, 0, 0) == 0 && waitpid(child, &status, 0) > 0 &&
           WIFSTOPPED(status) && WSTOPSIG(status) == SIGTRAP) {
        ptrace(PTRACE_GETREGS, child, 0, &after);
        check_step(&before, &after);
        before = after;
    }
    printf("checked %ld %ld\n", branches, returns);
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}
