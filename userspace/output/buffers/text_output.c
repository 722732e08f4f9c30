#include "output/buffers/text_output.h"

#include <errno.h>

#define DRAIN_BYTES 65536

void text_output_flush(struct text_output *output)
{
    if (!output->failure &&
        (fwrite(output->text->str, 1, output->text->len, output->file) != output->text->len ||
         fflush(output->file) != 0))
        output->failure = errno;
    g_string_truncate(output->text, 0);
}

bool text_output_drain(struct text_output *output)
{
    if (output->text->len >= DRAIN_BYTES)
        text_output_flush(output);
    return !output->failure;
}
