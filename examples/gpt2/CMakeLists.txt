if(NOT TARGET language)
  return()
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/..)

add_library(gpt2_files STATIC gpt2_folder.cpp)
target_link_libraries(gpt2_files PUBLIC language PRIVATE nlohmann_json::nlohmann_json tenon_warnings)

tenon_program(gpt2_cpu ${tenon_cpu} gpt2.cpp)
target_link_libraries(gpt2_cpu PRIVATE gpt2_files)
if(TENON_CUDA)
  tenon_gpu_source(gpt2_source gpt2 gpt2.cpp)
  tenon_program(gpt2_cuda ${tenon_gpu} ${gpt2_source})
  target_link_libraries(gpt2_cuda PRIVATE gpt2_files)
endif()
