#include <dsl/io/definitions.hpp>
