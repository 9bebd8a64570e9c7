find_package(benchmark REQUIRED)

tenon_program(bench_cpu ${tenon_cpu} main.cpp lenet_train.cpp lstm_infer_1.cpp mlp_infer_1.cpp)
target_link_libraries(bench_cpu PRIVATE benchmark::benchmark)
# The tests run every workload that is built, and these would take minutes.
if(NOT TENON_TESTS)
  target_sources(bench_cpu PRIVATE networks_infer.cpp networks_train.cpp transformers.cpp)
endif()

# Built only when asked for.
tenon_program(bench_serving ${tenon_cpu} serving.cpp)
tenon_program(bench_resnet50_layers ${tenon_cpu} resnet50_layers.cpp)
tenon_program(bench_endurance_cpu ${tenon_cpu} endurance.cpp)
tenon_program(bench_many_sizes_cpu ${tenon_cpu} many_sizes.cpp)
tenon_program(bench_fusion_cpu ${tenon_cpu} main.cpp fusion.cpp)
target_link_libraries(bench_fusion_cpu PRIVATE benchmark::benchmark)
set_target_properties(bench_serving bench_resnet50_layers bench_endurance_cpu bench_many_sizes_cpu bench_fusion_cpu
  PROPERTIES EXCLUDE_FROM_ALL ON)

if(TENON_CUDA)
  tenon_gpu_source(sources lenet_train lenet_train.cpp)
  tenon_gpu_source(sources lstm_train lstm_train.cpp)
  if(NOT TENON_TESTS)
    tenon_gpu_source(sources attention attention.cpp)
    tenon_gpu_source(sources batches_infer batches_infer.cpp)
    tenon_gpu_source(sources batches_train batches_train.cpp)
    tenon_gpu_source(sources transformers transformers.cpp)
  endif()
  tenon_program(bench_cuda ${tenon_gpu} main.cpp ${sources})
  target_link_libraries(bench_cuda PRIVATE benchmark::benchmark)

  # Built only when asked for.
  tenon_gpu_source(layer_sources layers layers.cpp)
  tenon_program(bench_layers ${tenon_gpu} main.cpp ${layer_sources})
  target_link_libraries(bench_layers PRIVATE benchmark::benchmark)
  tenon_gpu_source(endurance_sources endurance endurance.cpp)
  tenon_program(bench_endurance_cuda ${tenon_gpu} ${endurance_sources})
  tenon_gpu_source(size_sources many_sizes many_sizes.cpp)
  tenon_program(bench_many_sizes_cuda ${tenon_gpu} ${size_sources})
  tenon_gpu_source(fusion_sources fusion fusion.cpp)
  tenon_program(bench_fusion_cuda ${tenon_gpu} main.cpp ${fusion_sources})
  target_link_libraries(bench_fusion_cuda PRIVATE benchmark::benchmark)
  set_target_properties(bench_layers bench_endurance_cuda bench_many_sizes_cuda bench_fusion_cuda
    PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

# Built only when asked for.
if(TENON_DISTRIBUTED)
  tenon_program(bench_ranks_cpu "${tenon_cpu};tenon::distributed" ranks.cpp)
  target_link_libraries(bench_ranks_cpu PRIVATE benchmark::benchmark)
  set_target_properties(bench_ranks_cpu PROPERTIES EXCLUDE_FROM_ALL ON)
  if(TENON_CUDA AND NCCL_LIBRARY)
    tenon_gpu_source(rank_sources ranks ranks.cpp)
    tenon_program(bench_ranks_cuda ${tenon_gpu} ${rank_sources})
    target_link_libraries(bench_ranks_cuda PRIVATE tenon::distributed benchmark::benchmark)
    set_target_properties(bench_ranks_cuda PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endif()
