/* Protocol buffers that are written one after another read as one, with their lists joined. */
#pragma once

#include <glib.h>
#include <protobuf-c/protobuf-c.h>

static inline void message_append(GString *bytes, const ProtobufCMessage *message)
{
    size_t start = bytes->len;

    g_string_set_size(bytes, start + protobuf_c_message_get_packed_size(message));
    protobuf_c_message_pack(message, (uint8_t *)bytes->str + start);
}
