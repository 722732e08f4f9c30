/* The opcodes that the collector exchanges to turn a site's patch on and off: see layout/transfers.h. */
#pragma once

/* Off. The opcode may follow prefixes. A jump that the linker has made direct has none of these opcodes. */
#define PATCH_RETURN 0xc3
#define PATCH_JUMP 0xff
#define PATCH_TEST 0xa9

/* On. The first two let the thread run on into the call of the runtime, and the last jumps to that call. */
#define PATCH_RETURN_ON 0x90
#define PATCH_JUMP_ON 0x85
#define PATCH_TEST_ON 0xe9
