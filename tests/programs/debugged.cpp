// The same program as C++, where it also has methods and exceptions.
#include "debugged.c" // NOLINT(bugprone-suspicious-include)
