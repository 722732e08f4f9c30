/* SPDX-License-Identifier: MIT */
/*
 * For programs that were marked for ZRay. ZRAY_BEGIN(15); ... ZRAY_END(15); is the region named "15".
 * The number may be a macro. dbmbpf.h says how regions behave.
 */
#ifndef DBMBPF_ZRAY_H
#define DBMBPF_ZRAY_H

#include "dbmbpf.h"

#define DBMBPF_ZRAY_NAME(group) #group

#define ZRAY_BEGIN(group) DBMBPF_BEGIN(DBMBPF_ZRAY_NAME(group))
#define ZRAY_END(group) DBMBPF_END(DBMBPF_ZRAY_NAME(group))

#endif
