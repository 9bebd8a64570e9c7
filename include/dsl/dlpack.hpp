#pragma once

// from_dlpack and to_dlpack. This is the one part of Tenon that needs DLPack's header.

#include "core/hide_macros.hpp"

#include "io/dlpack.hpp"

#include "core/restore_macros.hpp"
