/* Dense matrix products: a tight, vectorised inner loop. */
#include "../rounds.h"

enum {
    N = 200,
    PRODUCTS = 20
};

static double a[N][N], b[N][N], c[N][N];

static void multiply(void)
{
    for (int i = 0; i < N; i++) {
        for (int j = 0; j < N; j++)
            c[i][j] /= 2;
        for (int k = 0; k < N; k++)
            for (int j = 0; j < N; j++)
                c[i][j] += a[i][k] * b[k][j];
    }
}

int main(int argc, char **argv)
{
    for (int i = 0; i < N; i++) {
        for (int j = 0; j < N; j++) {
            a[i][j] = random_below(100) / 64.0;
            b[i][j] = random_below(100) / 64.0;
        }
    }
    for (long rounds = rounds_wanted(argc, argv); rounds > 0; rounds--) {
        for (int product = 0; product < PRODUCTS; product++)
            multiply();
        printf("%a\n", c[random_below(N)][random_below(N)]);
    }
    return EXIT_SUCCESS;
}
