set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/..)

find_library(PCRE2_LIBRARY pcre2-8)
find_path(PCRE2_INCLUDE_DIR pcre2.h)
if(NOT PCRE2_LIBRARY OR NOT PCRE2_INCLUDE_DIR)
  message(STATUS "The gpt2 example is left out: it needs PCRE2 (libpcre2-dev)")
  return()
endif()

# As one unit, so that the JSON parser is compiled once.
add_library(gpt2_files STATIC gpt2_folder.cpp text.cpp tokenizer.cpp)
set_target_properties(gpt2_files PROPERTIES UNITY_BUILD ON)
target_compile_features(gpt2_files PRIVATE cxx_std_20)
target_include_directories(gpt2_files SYSTEM PRIVATE ${PCRE2_INCLUDE_DIR})
target_link_libraries(gpt2_files PRIVATE nlohmann_json::nlohmann_json ${PCRE2_LIBRARY} tenon_warnings)

tenon_program(gpt2_cpu ${tenon_cpu} gpt2.cpp)
target_link_libraries(gpt2_cpu PRIVATE gpt2_files)
if(TENON_CUDA)
  tenon_gpu_source(gpt2_source gpt2 gpt2.cpp)
  tenon_program(gpt2_cuda ${tenon_gpu} ${gpt2_source})
  target_link_libraries(gpt2_cuda PRIVATE gpt2_files)
endif()
