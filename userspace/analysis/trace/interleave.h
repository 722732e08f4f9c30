/*
 * Decodes the traces of a whole recording, and interleaves its threads as they ran.
 *
 * A simulation of shared caches needs the threads' accesses in about their true order, but only syncs carry
 * a time. So the thread whose next sync is the earliest is decoded until it passes that of another thread.
 */
#pragma once

#include "analysis/trace/decoder.h"

/* Feeds all of `traces` to the decoder, and then calls decoder_finish(). */
bool decoder_read(struct decoder *decoder, struct traces *traces, GError **error);
