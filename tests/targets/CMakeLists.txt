# The short suite, as a project of its own, so that any toolchain can build it. scripts/test-targets does.

cmake_minimum_required(VERSION 3.22)
project(tenon_short_suite CXX)

set(LIBRARY tenon::tenon CACHE STRING "The target of Tenon's to link")
add_subdirectory(../.. tenon)
add_executable(short_suite short_suite.cpp)
target_link_libraries(short_suite PRIVATE ${LIBRARY})
target_compile_options(short_suite PRIVATE -Wall -Wextra -Werror)
