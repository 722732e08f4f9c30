#include "state/module.h"

struct runtime_module this_module;
