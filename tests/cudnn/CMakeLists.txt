# Every version of cuDNN that can be checked without a GPU.

foreach(version 4.0 5.0 5.1 6.0)
  tenon_program(stand_in_${version} tenon::tenon old_versions.cpp)
  target_include_directories(stand_in_${version} PRIVATE stand_ins/${version})
  target_compile_options(stand_in_${version} PRIVATE -O0)
  add_test(NAME cudnn.stand_in.${version} COMMAND stand_in_${version})
endforeach()

# check_library(<version> <include folder> <library>): the backend compiles and links, and the descriptors agree.
function(check_library version headers library)
  add_library(cudnn_${version} INTERFACE)
  # Not as system headers: the CUDA toolkit's own cuDNN would then come first.
  target_include_directories(cudnn_${version} INTERFACE ${headers})
  target_link_libraries(cudnn_${version} INTERFACE tenon::tenon ${library} CUDA::cublasLt CUDA::cudart_static)
  target_compile_definitions(cudnn_${version} INTERFACE TENON_CUDNN EXPECTED_VERSION="${version}")
  target_compile_options(cudnn_${version} INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-O0> $<$<COMPILE_LANGUAGE:CUDA>:$<TARGET_PROPERTY:tenon_cudnn,INTERFACE_COMPILE_OPTIONS>>)
  target_compile_features(cudnn_${version} INTERFACE $<TARGET_PROPERTY:tenon_cudnn,INTERFACE_COMPILE_FEATURES>)

  tenon_program(sweep_${version} cudnn_${version} sweep.cpp)
  tenon_cuda_source(source backend_${version} clean_exit.cpp)
  tenon_program(backend_${version} cudnn_${version} ${source})
  add_test(NAME cudnn.sweep.${version} COMMAND sweep_${version})
  get_filename_component(folder ${library} DIRECTORY)
  set_tests_properties(cudnn.sweep.${version} PROPERTIES ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:${folder})
endfunction()

if(TENON_CUDA)
  check_library(9 ${CUDNN_INCLUDE_DIR} ${CUDNN_LIBRARY})
  target_sources(sweep_9 PRIVATE enumerators.cpp)
  add_test(NAME cuda.clean_exit COMMAND backend_9)
  set_tests_properties(cuda.clean_exit PROPERTIES SKIP_RETURN_CODE 77 FAIL_REGULAR_EXPRESSION ".")
  # Both expect a GPU from sm_80 to sm_120.
  function(built_for architecture words)
    tenon_cuda_source(source for_${architecture} other_architecture.cpp)
    tenon_program(for_${architecture} tenon::cudnn ${source})
    set_target_properties(for_${architecture} PROPERTIES CUDA_ARCHITECTURES ${architecture})
    add_test(NAME cuda.built_for_${architecture} COMMAND for_${architecture})
    set_tests_properties(cuda.built_for_${architecture} PROPERTIES PASS_REGULAR_EXPRESSION "${words}"
      SKIP_REGULAR_EXPRESSION "no GPU can be used")
  endfunction()
  built_for(75-virtual "compiled for sm_75, so it lacks the faster kernels.*-arch=sm_.*2, 3")
  built_for(121-real "has no kernels for GPU 0.*-arch=sm_")

  tenon_program(two_devices tenon::tenon two_devices.cpp)
  target_include_directories(two_devices SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  add_test(NAME cudnn.two_devices COMMAND two_devices)
else()
  skipped(cudnn.sweep.9 "it needs nvcc and cuDNN")
endif()

foreach(version 7.6.5 8.9.7)
  if(TENON_CUDA AND TENON_OLD_CUDNN)
    check_library(${version} ${TENON_OLD_CUDNN}/${version}/include ${TENON_OLD_CUDNN}/${version}/lib/libcudnn.so)
  else()
    skipped(cudnn.sweep.${version} "run scripts/fetch-old-cudnn and set TENON_OLD_CUDNN")
  endif()
endforeach()
