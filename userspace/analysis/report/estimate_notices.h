/* A report's notices on how the recording was sampled, and on the rows that the sample left unknown. */
#pragma once

#include "analysis/join/join.h"
#include "analysis/table/document.h"

void notices_on_estimates(struct document *document, const struct join *join);
