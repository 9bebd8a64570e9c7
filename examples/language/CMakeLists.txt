set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/..)

find_library(PCRE2_LIBRARY pcre2-8)
find_path(PCRE2_INCLUDE_DIR pcre2.h)
if(NOT PCRE2_LIBRARY OR NOT PCRE2_INCLUDE_DIR)
  message(STATUS "The language examples are left out: they need PCRE2 (libpcre2-dev)")
  return()
endif()

add_library(language STATIC text.cpp tokenizer.cpp)
target_compile_features(language PUBLIC cxx_std_20)
# Even without a build type: unoptimised, reading a vocabulary takes several times as long.
target_compile_options(language PRIVATE $<$<CONFIG:>:-O2>)
target_include_directories(language SYSTEM PRIVATE ${PCRE2_INCLUDE_DIR})
target_link_libraries(language PRIVATE nlohmann_json::nlohmann_json ${PCRE2_LIBRARY} tenon_warnings)

add_executable(tokenize tokenize.cpp)
target_link_libraries(tokenize PRIVATE language tenon_warnings)
