find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
find_path(STB_INCLUDE_DIR stb_image_write.h PATH_SUFFIXES stb REQUIRED)

tenon_program(descriptors tenon::tenon descriptors.cpp)

# It also holds stb's PNG writer.
add_library(contact_sheet OBJECT contact_sheet.cpp)
target_compile_features(contact_sheet PRIVATE cxx_std_20)
target_include_directories(contact_sheet SYSTEM PUBLIC ${STB_INCLUDE_DIR})
target_link_libraries(contact_sheet PRIVATE tenon_warnings)

# example(<name> <further library>...)
macro(example name)
  tenon_program(${name}_cpu ${tenon_cpu} ${name}.cpp)
  target_link_libraries(${name}_cpu PRIVATE contact_sheet ZLIB::ZLIB ${ARGN})
  if(TENON_CUDA)
    if(${name} STREQUAL own_ops)  # it has kernels of its own
      tenon_cuda_source(${name}_sources ${name} ${name}.cpp)
    else()
      tenon_gpu_source(${name}_sources ${name} ${name}.cpp)
    endif()
    tenon_program(${name}_cuda ${tenon_gpu} ${${name}_sources})
    target_link_libraries(${name}_cuda PRIVATE contact_sheet ZLIB::ZLIB ${ARGN})
  endif()
endmacro()

foreach(name burgers char_lstm own_ops train_lenet train_resnet train_unet)
  example(${name})
endforeach()
if(TENON_DISTRIBUTED)
  example(train_lenet_ranks tenon::distributed)
endif()

# Built only when asked for.
if(TENON_CUDA)
  tenon_program(train_resnet_bfloat16 ${tenon_gpu} ${train_resnet_sources})
  target_compile_definitions(train_resnet_bfloat16 PRIVATE PRECISION=bfloat16)
  target_link_libraries(train_resnet_bfloat16 PRIVATE ZLIB::ZLIB)
  set_target_properties(train_resnet_bfloat16 PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

find_library(SNDFILE_LIBRARY sndfile)
if(SNDFILE_LIBRARY)
  tenon_program(stream_gru tenon::tenon stream_gru.cpp)
  target_link_libraries(stream_gru PRIVATE ${SNDFILE_LIBRARY})
endif()

add_subdirectory(classifier)
add_subdirectory(language)
add_subdirectory(gpt2)
if(TARGET classifier_images)
  add_subdirectory(vit)
endif()
