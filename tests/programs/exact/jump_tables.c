/* Switches in and out of loops: a loop keeps the table's address in a register. */
#include "../common.h"
#include <stdio.h>

NOINLINE static unsigned long mix(unsigned long value)
{
    return value * 31 + 7;
}

NOINLINE static unsigned long dense(unsigned choice, unsigned long value)
{
    switch (choice) {
    case 0:
        return value + 1;
    case 1:
    case 5:
        return mix(value);
    case 2:
        value ^= 0x55;
        __attribute__((fallthrough));
    case 3:
        return value >> 1;
    case 4:
        return value * value;
    case 7:
        return ~value;
    case 1000:
        return value / 3;
    default:
        return value;
    }
}

NOINLINE static unsigned long interpret(const unsigned char *code, long length)
{
    unsigned long value = 1;

    for (long i = 0; i < length; i++) {
        switch (code[i] & 7) {
        case 0:
            value += i;
            break;
        case 1:
            value = mix(value);
            break;
        case 2:
            continue;
        case 3:
            for (long k = 0; k < opaque(code[i] >> 5); k++)
                value ^= k;
            break;
        case 4:
            i++;
            break;
        case 5:
            value = dense(code[i] >> 3 & 7, value);
            break;
        case 6:
            value /= 3;
            break;
        case 7:
            if (value % 97 == 0)
                return value;
            break;
        }
        value++;
    }
    return value;
}

int main(void)
{
    unsigned char code[500];
    unsigned state = 2;
    unsigned long total = 0;

    for (unsigned i = 0; i < sizeof code; i++)
        code[i] = next_random(&state);
    for (unsigned i = 0; i < 50; i++)
        total += interpret(code + i, 400) + dense(i % 10, total) + dense(opaque(1000), i);
    printf("%lu\n", total);
    return 0;
}
