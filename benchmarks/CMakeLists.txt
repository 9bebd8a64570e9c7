find_package(benchmark REQUIRED)

tenon_program(bench_cpu tenon::tenon main.cpp lenet_train.cpp mlp_infer_1.cpp)
target_link_libraries(bench_cpu PRIVATE benchmark::benchmark)

if(TENON_CUDA)
  tenon_cuda_source(sources lenet_train lenet_train.cpp)
  tenon_program(bench_cuda tenon::cudnn main.cpp ${sources})
  target_link_libraries(bench_cuda PRIVATE benchmark::benchmark)
endif()
