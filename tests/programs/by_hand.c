/* A function whose every instruction is known. */
__attribute__((naked)) static void by_hand(__attribute__((unused)) int *cells)
{
    __asm__("pushq %rbx\n"
            "movl $10, %ebx\n"
            "1: addl $1, (%rdi)\n"
            "nop\n"
            "decl %ebx\n"
            "jnz 1b\n"
            "prefetcht0 (%rdi)\n"
            "leaq 4(%rdi), %rdi\n"
            "movl $5, %ecx\n"
            "rep stosw\n"
            "popq %rbx\n"
            "ret");
}

int main(void)
{
    static int cells[8];

    by_hand(cells);
    return cells[0] != 10;
}
