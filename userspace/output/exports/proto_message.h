/*
 * Writes a large protocol buffer bit by bit. Messages of one type that are written one after another read as
 * a single message with their lists joined, so the whole never has to be built in memory.
 */
#pragma once

#include <glib.h>
#include <protobuf-c/protobuf-c.h>

static inline void message_append(GString *bytes, const ProtobufCMessage *message)
{
    size_t start = bytes->len;

    g_string_set_size(bytes, start + protobuf_c_message_get_packed_size(message));
    protobuf_c_message_pack(message, (uint8_t *)bytes->str + start);
}
