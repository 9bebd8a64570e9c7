find_package(benchmark REQUIRED)

tenon_program(bench_cpu tenon::tenon main.cpp lenet_train.cpp lstm_infer_1.cpp mlp_infer_1.cpp)
target_link_libraries(bench_cpu PRIVATE benchmark::benchmark)
# The tests run every workload that is built, and these would take minutes.
if(NOT TENON_TESTS)
  target_sources(bench_cpu PRIVATE networks_infer.cpp networks_train.cpp transformers.cpp)
endif()

# Built only when asked for.
tenon_program(bench_serving tenon::tenon serving.cpp)
tenon_program(bench_resnet50_layers tenon::tenon resnet50_layers.cpp)
tenon_program(bench_endurance_cpu tenon::tenon endurance.cpp)
tenon_program(bench_many_sizes_cpu tenon::tenon many_sizes.cpp)
tenon_program(bench_fusion_cpu tenon::tenon main.cpp fusion.cpp)
target_link_libraries(bench_fusion_cpu PRIVATE benchmark::benchmark)
set_target_properties(bench_serving bench_resnet50_layers bench_endurance_cpu bench_many_sizes_cpu bench_fusion_cpu
  PROPERTIES EXCLUDE_FROM_ALL ON)

if(TENON_CUDA)
  tenon_cuda_source(sources lenet_train lenet_train.cpp)
  tenon_cuda_source(sources lstm_train lstm_train.cpp)
  if(NOT TENON_TESTS)
    tenon_cuda_source(sources attention attention.cpp)
    tenon_cuda_source(sources batches_infer batches_infer.cpp)
    tenon_cuda_source(sources batches_train batches_train.cpp)
    tenon_cuda_source(sources transformers transformers.cpp)
  endif()
  tenon_program(bench_cuda tenon::cudnn main.cpp ${sources})
  target_link_libraries(bench_cuda PRIVATE benchmark::benchmark)

  # Built only when asked for.
  tenon_cuda_source(layer_sources layers layers.cpp)
  tenon_program(bench_layers tenon::cudnn main.cpp ${layer_sources})
  target_link_libraries(bench_layers PRIVATE benchmark::benchmark)
  tenon_cuda_source(endurance_sources endurance endurance.cpp)
  tenon_program(bench_endurance_cuda tenon::cudnn ${endurance_sources})
  tenon_cuda_source(size_sources many_sizes many_sizes.cpp)
  tenon_program(bench_many_sizes_cuda tenon::cudnn ${size_sources})
  tenon_cuda_source(fusion_sources fusion fusion.cpp)
  tenon_program(bench_fusion_cuda tenon::cudnn main.cpp ${fusion_sources})
  target_link_libraries(bench_fusion_cuda PRIVATE benchmark::benchmark)
  set_target_properties(bench_layers bench_endurance_cuda bench_many_sizes_cuda bench_fusion_cuda
    PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

# Built only when asked for.
if(TENON_DISTRIBUTED)
  tenon_program(bench_ranks_cpu tenon::distributed ranks.cpp)
  target_link_libraries(bench_ranks_cpu PRIVATE benchmark::benchmark)
  set_target_properties(bench_ranks_cpu PROPERTIES EXCLUDE_FROM_ALL ON)
  if(TENON_CUDA AND NCCL_LIBRARY)
    tenon_cuda_source(rank_sources ranks ranks.cpp)
    tenon_program(bench_ranks_cuda tenon::cudnn ${rank_sources})
    target_link_libraries(bench_ranks_cuda PRIVATE tenon::distributed benchmark::benchmark)
    set_target_properties(bench_ranks_cuda PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endif()
