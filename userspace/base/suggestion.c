#include "base/suggestion.h"

#include <glib.h>
#include <string.h>

#define LONGEST_WORD 40

/* The edit distance, in insertions, deletions, replacements and swaps of neighbours. */
static size_t distance(const char *a, const char *b)
{
    size_t a_length = strlen(a), b_length = strlen(b);
    size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1];

    if (a_length > LONGEST_WORD || b_length > LONGEST_WORD)
        return G_MAXSIZE;
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;

            best = MIN(best, cost[i - 1][j - 1] + (g_ascii_tolower(a[i - 1]) != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

const char *suggestion_for(const char *typed, const char *const *choices)
{
    size_t length = strlen(typed), least = length / 3 + 1;
    const char *nearest = NULL;

    for (; *choices; choices++) {
        /* A word that is cut short counts as one mistake. */
        size_t cost = length >= 3 && g_str_has_prefix(*choices, typed) ? 1 : distance(typed, *choices);

        if (cost < least) {
            least = cost;
            nearest = *choices;
        }
    }
    return nearest;
}
