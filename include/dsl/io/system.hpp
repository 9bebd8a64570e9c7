#pragma once

// How each operating system reads, replaces and locks files. Each of these has the same classes.
#ifdef _WIN32
#include "systems/windows.hpp"
#else
#include "systems/posix.hpp"
#endif
