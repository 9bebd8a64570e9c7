# Several processes, under Open MPI's launcher.

set(sources collectives.cpp training.cpp)
set(launch ${MPIEXEC_EXECUTABLE} --allow-run-as-root --oversubscribe --bind-to none --timeout 600 -n)

tenon_program(test_ranks_cpu "${tenon_cpu};tenon::distributed" ${sources})
target_link_libraries(test_ranks_cpu PRIVATE support_cpu)
set_target_properties(test_ranks_cpu PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ranks)
foreach(ranks 1 2 3)
  suite(cpu.ranks_${ranks} ${launch} ${ranks} $<TARGET_FILE:test_ranks_cpu>)
endforeach()

if(TENON_CUDA AND NCCL_LIBRARY)
  tenon_gpu_source(cuda_ranks ranks ${sources})
  tenon_program(test_ranks_cuda ${tenon_gpu} ${cuda_ranks})
  target_link_libraries(test_ranks_cuda PRIVATE tenon::distributed support_cuda)
  # On one GPU, the first goes through NCCL and the second through MPI.
  foreach(ranks 1 2)
    suite(cuda.ranks_${ranks} ${launch} ${ranks} $<TARGET_FILE:test_ranks_cuda>)
  endforeach()

  # Built only when asked for.
  tenon_gpu_source(cuda_mishap mishap mishap.cpp)
  tenon_program(mishap_cuda "${tenon_gpu};tenon::distributed" ${cuda_mishap})
  set_target_properties(mishap_cuda PROPERTIES EXCLUDE_FROM_ALL ON)

  # Its own definitions take the place of the shared libraries'.
  tenon_program(failing_nccl tenon::distributed ../cudnn/failing_nccl.cpp)
  target_link_libraries(failing_nccl PRIVATE CUDA::cudart CUDA::cublasLt ${CUDNN_LIBRARY})
  target_include_directories(failing_nccl PRIVATE ${CUDNN_INCLUDE_DIR})
  add_test(NAME nccl.asynchronous_failure COMMAND ${launch} 2 $<TARGET_FILE:failing_nccl>)
  set_tests_properties(nccl.asynchronous_failure PROPERTIES
    PASS_REGULAR_EXPRESSION "tenon: rank 1 on [^ ]+: NCCL failed with remote process exited")
else()
  skipped(cuda.ranks "it needs nvcc, cuDNN and NCCL")
endif()

tenon_program(mishap "${tenon_cpu};tenon::distributed" mishap.cpp)
suite(mishaps Python3::Interpreter -m pytest test_mishaps.py)
