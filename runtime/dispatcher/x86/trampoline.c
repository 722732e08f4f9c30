#include "dispatcher/x86/machine.h"

#include "system/readable.h"

#define LONGEST_TRAMPOLINE 32
#define END_BRANCH 0xfa1e0ff3
#define MOST_INSTRUCTIONS 3

static uint64_t number_at(const uint8_t *bytes, size_t size)
{
    uint64_t number = 0;

    while (size--)
        number = number << 8 | bytes[size];
    return number;
}

/* Where an operand relative to the instruction leads, if its displacement is the last 4 bytes before `end`.
 */
static uintptr_t relative_to(const uint8_t *end)
{
    return (uintptr_t)end + (uintptr_t)(int32_t)number_at(end - 4, 4);
}

/*
 * libffi's closures are `lea X(%rip),%r10; jmp *Y(%rip)`. The trampolines of GCC's nested functions, which
 * Fortran and Ada use too, load %r11 and %r10 with constants, and end in `jmp *%r11`.
 */
uintptr_t machine_follow_trampoline(uintptr_t address, struct machine_state *state)
{
    const uint8_t *code = (const uint8_t *)address;

    if (!range_is_readable(address, LONGEST_TRAMPOLINE + sizeof(uint64_t)))
        return 0;
    code += number_at(code, 4) == END_BRANCH ? 4 : 0;
    for (int i = 0; i < MOST_INSTRUCTIONS; i++) {
        size_t size = code[0] == 0x49 ? 8 : 4;

        if (number_at(code, 3) == 0xe3ff49 || number_at(code, 3) == 0xe3ff41)
            return state->registers[R11];
        if (number_at(code, 2) == 0x25ff)
            return memory_is_readable(relative_to(code + 6)) ? *(const uintptr_t *)relative_to(code + 6) : 0;
        if (number_at(code, 3) == 0x158d4c) {
            state->registers[R10] = relative_to(code += 7);
        } else if ((code[0] == 0x49 || code[0] == 0x41) && (code[1] == 0xba || code[1] == 0xbb)) {
            state->registers[code[1] == 0xba ? R10 : R11] = number_at(code + 2, size);
            code += 2 + size;
        } else {
            break;
        }
    }
    return 0;
}
