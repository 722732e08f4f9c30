/* Breadth-first search and PageRank on a sparse graph: inner loops of a few, unpredictable, iterations. */
#include "../rounds.h"

enum {
    NODES = 1 << 16,
    MAX_DEGREE = 8,
    SEARCHES = 10,
    RANKINGS = 30
};

static unsigned first_edge[NODES + 1], targets[NODES * MAX_DEGREE];
static unsigned distances[NODES], queue[NODES];
static float ranks[NODES], shares[NODES];

static void make_graph(void)
{
    unsigned edges = 0;

    for (unsigned node = 0; node < NODES; node++) {
        for (unsigned degree = 1 + random_below(MAX_DEGREE); degree > 0; degree--)
            targets[edges++] = random_below(NODES);
        first_edge[node + 1] = edges;
        ranks[node] = 1;
    }
}

static unsigned long total_distance(unsigned source)
{
    unsigned long total = 0;
    unsigned queued = 0;

    for (unsigned node = 0; node < NODES; node++)
        distances[node] = 0;
    distances[source] = 1;
    queue[queued++] = source;
    for (unsigned next = 0; next < queued; next++) {
        unsigned node = queue[next];

        total += distances[node];
        for (unsigned edge = first_edge[node]; edge < first_edge[node + 1]; edge++) {
            if (distances[targets[edge]] == 0) {
                distances[targets[edge]] = distances[node] + 1;
                queue[queued++] = targets[edge];
            }
        }
    }
    return total;
}

static void update_ranks(void)
{
    for (unsigned node = 0; node < NODES; node++)
        shares[node] = ranks[node] / (float)(first_edge[node + 1] - first_edge[node]) / 2;
    for (unsigned node = 0; node < NODES; node++) {
        float sum = 0;

        for (unsigned edge = first_edge[node]; edge < first_edge[node + 1]; edge++)
            sum += shares[targets[edge]];
        ranks[node] = 0.15F + 0.85F * sum;
    }
}

int main(int argc, char **argv)
{
    make_graph();
    for (long rounds = rounds_wanted(argc, argv); rounds > 0; rounds--) {
        unsigned long total = 0;

        for (int search = 0; search < SEARCHES; search++)
            total += total_distance(random_below(NODES));
        for (int ranking = 0; ranking < RANKINGS; ranking++)
            update_ranks();
        printf("%lu %a\n", total, ranks[random_below(NODES)]);
    }
    return EXIT_SUCCESS;
}
