set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/..)

tenon_program(vit_cpu ${tenon_cpu} vit.cpp)
target_link_libraries(vit_cpu PRIVATE classifier_images)
if(TENON_CUDA)
  tenon_gpu_source(vit_source vit vit.cpp)
  tenon_program(vit_cuda ${tenon_gpu} ${vit_source})
  target_link_libraries(vit_cuda PRIVATE classifier_images)
endif()
