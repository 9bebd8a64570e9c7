#pragma once

// load_idx. This is the one part of Tenon that needs zlib: link with -lz.

#include "core/hide_macros.hpp"

#include "io/idx.hpp"

#include "core/restore_macros.hpp"
