if(NOT TARGET language)
  return()
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/..)

add_library(chat_files STATIC chat_folder.cpp)
target_link_libraries(chat_files PUBLIC language PRIVATE nlohmann_json::nlohmann_json tenon_warnings)

tenon_program(chat_cpu ${tenon_cpu} chat.cpp)
target_link_libraries(chat_cpu PRIVATE chat_files)
if(TENON_CUDA)
  tenon_gpu_source(chat_source chat chat.cpp)
  tenon_program(chat_cuda ${tenon_gpu} ${chat_source})
  target_link_libraries(chat_cuda PRIVATE chat_files)
endif()
