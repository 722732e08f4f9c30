#include "recording/piece_changes.h"

void changes_append(GByteArray *bytes, struct change *last, struct change next)
{
    bool moves = next.set != last->set || next.module != last->module;

    bytes_append_uleb(bytes, zigzag_encode((int64_t)next.counter - last->counter) << 1 | moves);
    if (moves) {
        bytes_append_uleb(bytes, next.set);
        bytes_append_uleb(bytes, next.module);
    }
    bytes_append_uleb(bytes, zigzag_encode((int64_t)next.gain));
    *last = next;
}
