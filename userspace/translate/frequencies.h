/* Guesses how often each block of a fragment runs, from the shape of its graph alone. */
#pragma once

#include "translate/graph.h"

/* Sets each block's `frequency` and `chance_of_taking`. */
void frequencies_guess(struct graph *graph);
