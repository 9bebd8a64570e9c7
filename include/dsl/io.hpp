#pragma once

// save and load. This is the one part of Tenon that needs nlohmann/json.

#include "core/hide_macros.hpp"

#include "io/load.hpp"
#include "io/save.hpp"

#include "core/restore_macros.hpp"
