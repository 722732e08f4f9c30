/* "fault N" takes N page faults in generated code, each at another instruction. */
#define _GNU_SOURCE
#include "../puppet.h"
#include <stdint.h>
#include <sys/mman.h>

#define PAGE 4096
#define RETURN 0xc3

struct __attribute__((packed)) load {
    uint8_t opcode[2]; /* mov offset(%rdi), %al */
    int32_t offset;
};

static void *map(size_t size, int protection)
{
    void *memory = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    REQUIRE(memory != MAP_FAILED);
    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

long perform_more(__attribute__((unused)) const char *command, __attribute__((unused)) const char *text,
                  long number)
{
    struct load *code = map((number + 1) * sizeof *code, PROT_READ | PROT_WRITE | PROT_EXEC);

    for (int i = 0; i < number; i++)
        code[i] = (struct load){{0x8a, 0x87}, i * PAGE};
    code[number].opcode[0] = RETURN;

    DBMBPF_SCOPE("faults");
    ((void (*)(void *))code)(map(number * PAGE, PROT_READ));
    return 0;
}
