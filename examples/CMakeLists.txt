find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
find_path(STB_INCLUDE_DIR stb_image_write.h PATH_SUFFIXES stb REQUIRED)

tenon_program(descriptors tenon::tenon descriptors.cpp)

add_library(contact_sheet OBJECT contact_sheet.cpp)
target_compile_features(contact_sheet PRIVATE cxx_std_20)
target_include_directories(contact_sheet SYSTEM PRIVATE ${STB_INCLUDE_DIR})
target_link_libraries(contact_sheet PRIVATE tenon_warnings)

tenon_program(train_lenet_cpu tenon::tenon train_lenet.cpp)
target_link_libraries(train_lenet_cpu PRIVATE contact_sheet ZLIB::ZLIB)

if(TENON_CUDA)
  tenon_cuda_source(sources train_lenet train_lenet.cpp)
  tenon_program(train_lenet_cuda tenon::cudnn ${sources})
  target_link_libraries(train_lenet_cuda PRIVATE contact_sheet ZLIB::ZLIB)
endif()
