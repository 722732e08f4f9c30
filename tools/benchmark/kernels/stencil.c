/* Heat spreading over a plate: a five-point stencil between two grids. */
#include "../rounds.h"

enum {
    N = 300,
    STEPS = 400
};

static double grids[2][N][N];

static void relax(double (*restrict to)[N], double (*restrict from)[N])
{
    for (int i = 1; i < N - 1; i++)
        for (int j = 1; j < N - 1; j++)
            to[i][j] = 0.2 * (from[i][j] + from[i - 1][j] + from[i + 1][j] + from[i][j - 1] + from[i][j + 1]);
}

int main(int argc, char **argv)
{
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            grids[0][i][j] = grids[1][i][j] = 1 + random_below(100);
    for (long rounds = rounds_wanted(argc, argv); rounds > 0; rounds--) {
        for (int step = 0; step < STEPS; step++) {
            relax(grids[1], grids[0]);
            relax(grids[0], grids[1]);
        }
        printf("%a\n", grids[0][N / 2][N / 2]);
    }
    return EXIT_SUCCESS;
}
