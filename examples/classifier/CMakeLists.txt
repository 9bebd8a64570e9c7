set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/..)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/..)

add_library(classifier_files STATIC image.cpp model_folder.cpp)
target_compile_features(classifier_files PRIVATE cxx_std_20)
target_include_directories(classifier_files SYSTEM PRIVATE ${STB_INCLUDE_DIR})
target_link_libraries(classifier_files PRIVATE nlohmann_json::nlohmann_json tenon_warnings)

# classifier(<device> <library> <network's source> <fine_tune's source>)
function(classifier device library network fine_tune)
  add_library(network_${device} STATIC ${network})
  tenon_flags(network_${device} ${library})

  tenon_program(classify_${device} ${library} classify.cpp)
  target_link_libraries(classify_${device} PRIVATE network_${device} classifier_files)

  # The CPU's workers never end, so the library must stay mapped after dlclose.
  add_library(classifier_${device} SHARED classifier.cpp)
  tenon_flags(classifier_${device} ${library})
  target_link_libraries(classifier_${device} PRIVATE network_${device} classifier_files)
  target_link_options(classifier_${device} PRIVATE "LINKER:-z,nodelete" "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/classifier.map")

  tenon_program(fine_tune_${device} ${library} ${fine_tune})
  target_link_libraries(fine_tune_${device} PRIVATE classifier_files)
endfunction()

classifier(cpu tenon::tenon network.cpp fine_tune.cpp)
tenon_program(quantize tenon::tenon quantize.cpp)
target_link_libraries(quantize PRIVATE classifier_files)
if(TENON_CUDA)
  tenon_cuda_source(network_source network network.cpp)
  tenon_cuda_source(fine_tune_source fine_tune fine_tune.cpp)
  classifier(cuda tenon::cudnn ${network_source} ${fine_tune_source})
endif()
