/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* struct collector_bpf: the programs, maps and variables of this folder, as bpftool presents them to C. */
#pragma once

/* The generated header uses these types, and does not include them itself. */
#include "maps.h"

#include <collector.skel.h>
