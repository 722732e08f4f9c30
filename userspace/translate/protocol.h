/*
 * How the collector talks to the translator's process (translate/server/). The translator starts with the
 * descriptors below. Each question has one answer. When the collector's end of the socket closes, however
 * that comes about, the translator sends all threads back to their own code, saves its twins, and ends.
 */
#pragma once

#include <stdint.h>

#define TRANSLATOR_PROGRAM "translator"
#define DISPATCHER_FILE "dispatcher"

enum translator_descriptor {
    TRANSLATOR_CONTROL = 3, /* a SOCK_SEQPACKET socket to the collector */
    TRANSLATOR_MAILBOX,     /* a memfd of the size of a struct twin_mailbox */
    TRANSLATOR_DISPATCHER,  /* the dispatcher's file */
    TRANSLATOR_LISTENERS,   /* and the next: the sockets of LAUNCH_TWINS_SUFFIX */
    TRANSLATOR_DESCRIPTORS_END = TRANSLATOR_LISTENERS + 2,
};

/* "With" means an attachment, as in base/packet.h. */
enum control_question_kind {
    CONTROL_SPLIT,  /* with counters; answered with what parts_split() gives, and then with the module's file
                     */
    CONTROL_LOCATE, /* a tick; if it fell in a part, the answer is like that to CONTROL_SPLIT, but empty */
    CONTROL_CLOSE_PART, /* answered with the part */
    CONTROL_FORGET,     /* all parts of all modules, for a new file of the recording */
    CONTROL_REFUSALS,   /* answered with a line for each file that could not be translated since the last time
                         */
    CONTROL_STOP,       /* the recording is over: see view_close() */
};

struct control_question {
    uint32_t kind;
    uint32_t module;
    /* For CONTROL_LOCATE, in place of the module: a file that a process has mapped, and a place in it. */
    uint64_t device;
    uint64_t inode;
    uint64_t offset;
};

struct control_answer {
    /* For CONTROL_LOCATE: see struct part_place. */
    uint32_t is_translator_code;
    uint32_t module;
    uint64_t part;
    uint64_t address;
    /* With the module's file: */
    uint64_t file_offset; /* of the module's segment */
    uint64_t size;
    char identity[256]; /* code_segment_identity(), as it was when the module was translated */
};
