/* Compresses made-up text at three levels, and inflates it again. */
#include "../rounds.h"
#include <err.h>
#include <string.h>
#include <zlib.h>

enum {
    SIZE = 1 << 20,
    WORDS = 2000,
    LONGEST_WORD = 10
};

/* Aligned, because crc32 takes another path for each alignment. */
static _Alignas(64) unsigned char text[SIZE], packed[2 * SIZE], unpacked[SIZE];

static void make_text(void)
{
    static char words[WORDS][LONGEST_WORD + 1];

    for (int word = 0; word < WORDS; word++)
        for (unsigned i = 0, length = 1 + random_below(LONGEST_WORD); i < length; i++)
            words[word][i] = (char)('a' + random_below(26));
    for (size_t at = 0; at + LONGEST_WORD < SIZE;) {
        for (const char *letter = words[random_below(1 + random_below(WORDS))]; *letter; letter++)
            text[at++] = *letter;
        text[at++] = random_below(12) ? ' ' : '\n';
    }
}

static void round_trip(int level)
{
    uLongf packed_size = sizeof packed, unpacked_size = sizeof unpacked;

    if (compress2(packed, &packed_size, text, SIZE, level) != Z_OK ||
        uncompress(unpacked, &unpacked_size, packed, packed_size) != Z_OK ||
        memcmp(text, unpacked, SIZE) != 0)
        errx(EXIT_FAILURE, "the text did not survive level %d", level);
    printf("%lu %08lx\n", packed_size, crc32(0, packed, packed_size));
}

int main(int argc, char **argv)
{
    make_text();
    for (long rounds = rounds_wanted(argc, argv); rounds > 0; rounds--) {
        round_trip(Z_BEST_SPEED);
        round_trip(Z_DEFAULT_COMPRESSION);
        round_trip(Z_BEST_COMPRESSION);
    }
    return EXIT_SUCCESS;
}
