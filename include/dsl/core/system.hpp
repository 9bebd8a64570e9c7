#pragma once

// What differs between operating systems, but for files. Each of these has the same three functions.
#ifdef _WIN32
#include "systems/windows.hpp"
#else
#include "systems/posix.hpp"
#endif
