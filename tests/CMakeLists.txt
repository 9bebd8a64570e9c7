set(TENON_OLD_CUDNN "" CACHE PATH "The folder that scripts/fetch-old-cudnn filled")

find_package(doctest REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

set(support support/allocations.cpp support/main.cpp support/support.cpp)
set(activations ops/activation.cpp ops/arithmetic.cpp ops/softmax.cpp)
set(own_ops ops/custom.cpp)
set(maths ops/compare.cpp ops/ieee.cpp ops/maths.cpp)
set(shapes ops/gather.cpp ops/matmul.cpp ops/reduce.cpp ops/reshape.cpp ops/slice.cpp)
set(windows support/op_check.cpp ops/conv.cpp ops/conv_transpose.cpp ops/conv_windows.cpp ops/max_pool.cpp nn/lenet.cpp)
set(statistics ops/avg_pool.cpp ops/cross_entropy.cpp ops/loss.cpp ops/lrn.cpp ops/norm.cpp)
set(programs graph/expression.cpp core/short_float.cpp core/tensor.cpp ops/dropout.cpp graph/gradient.cpp runtime/program.cpp)
set(models nn/clipping.cpp nn/init.cpp nn/layers.cpp nn/module.cpp nn/optimizer.cpp nn/schedule.cpp)
set(serving nn/checkpoint.cpp nn/inspection.cpp runtime/captures.cpp runtime/serving.cpp runtime/threads.cpp)
set(merging passes/epilogues.cpp passes/random_graphs.cpp)
set(transformers ops/attention.cpp nn/transformer.cpp passes/dense_epilogues.cpp)
set(fusion passes/regions.cpp ops/random.cpp runtime/sharing.cpp)
set(derivatives graph/higher_order.cpp)
set(indexing graph/named_axes.cpp ops/repeat.cpp ops/scatter.cpp ops/sizes.cpp ops/statistics.cpp)
set(algebra ops/algebra.cpp ops/sampling.cpp ops/scan.cpp)
set(research nn/parameters.cpp nn/research.cpp)
set(integer ops/blocked.cpp ops/int8.cpp quant/quantization.cpp)
set(recurrent nn/recurrent.cpp)
set(streaming nn/recurrent_use.cpp)
set(host_only io/batches.cpp io/idx.cpp io/npy.cpp io/released.cpp io/safetensors.cpp io/weights.cpp cudnn/descriptors.cpp cudnn/kernel_cache.cpp cudnn/tuning_file.cpp)
set(cpu_kernels eigen/cores.cpp eigen/methods.cpp runtime/no_memory.cpp)
set(gpu_only cudnn/choice.cpp cudnn/own_convolutions.cpp cudnn/streams.cpp cudnn/training_steps.cpp)

add_test(NAME reference COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/reference/make.py ${CMAKE_CURRENT_BINARY_DIR}/reference)
set_tests_properties(reference PROPERTIES FIXTURES_SETUP reference)

get_target_property(eigen Eigen3::Eigen INTERFACE_INCLUDE_DIRECTORIES)

# suite(<name> <command>...). Exit status 77 means that there is no GPU.
function(suite name)
  add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED reference SKIP_RETURN_CODE 77
    ENVIRONMENT "TENON_REFERENCE=${CMAKE_CURRENT_BINARY_DIR}/reference;TENON_BUILD=${PROJECT_BINARY_DIR};TENON_EIGEN=${eigen}")
endfunction()

function(skipped name reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "skipped")
endfunction()

# test_support(<name> <one of Tenon's targets>)
function(test_support name library)
  add_library(${name} OBJECT ${support})
  tenon_flags(${name} ${library})
  target_link_libraries(${name} PUBLIC doctest::doctest)
endfunction()

test_support(support_cpu ${tenon_cpu})
tenon_program(test_cpu ${tenon_cpu})
target_link_libraries(test_cpu PRIVATE support_cpu ZLIB::ZLIB)
set_target_properties(test_cpu PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

# cpu_unit(<name> <group>...): they are compiled as one, and share the planner and the kernels. nvcc, which is slower,
# takes one group at a time.
function(cpu_unit name)
  foreach(group IN LISTS ARGN)
    target_sources(test_cpu PRIVATE ${${group}})
    set_source_files_properties(${${group}} PROPERTIES UNITY_GROUP ${name})
  endforeach()
  set(groups ${groups} ${ARGN} PARENT_SCOPE)
endfunction()

cpu_unit(formulas activations own_ops maths programs)
cpu_unit(images windows integer merging cpu_kernels)
cpu_unit(rows shapes statistics transformers)
cpu_unit(sequences recurrent streaming)
cpu_unit(graphs fusion derivatives research)
cpu_unit(indices indexing)
cpu_unit(loops algebra)
cpu_unit(modules models serving host_only)
suite(cpu test_cpu)

# For other compilers and flags.
tenon_program(test_short ${tenon_cpu} ${windows} ${host_only} nn/optimizer.cpp)
target_link_libraries(test_short PRIVATE support_cpu ZLIB::ZLIB)
set_target_properties(test_short PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP EXCLUDE_FROM_ALL ON)

tenon_program(test_threads tenon::tenon ${support} runtime/threads.cpp)
target_link_libraries(test_threads PRIVATE doctest::doctest)
target_compile_options(test_threads PRIVATE -fsanitize=thread -O1)
target_link_options(test_threads PRIVATE -fsanitize=thread)
# ThreadSanitizer can't cope with the widest address randomisation.
suite(cpu.thread_sanitizer setarch -R $<TARGET_FILE:test_threads>)

tenon_program(twin_cpu ${tenon_cpu} models/twin.cpp)

set(convolutions --source-file=*/ops/conv*.cpp,*/lenet.cpp)
suite(cpu.unmerged test_cpu --no-merge ${convolutions})

# Only without the compiled runtime do static shapes choose kernels, and is a formula outside a program one loop.
if(TENON_COMPILED)
  tenon_unit(header_only header_only.cpp ${support} ${windows} ops/matmul.cpp graph/expression.cpp)
  tenon_program(test_header_only tenon::tenon ${header_only})
  target_link_libraries(test_header_only PRIVATE doctest::doctest)
  suite(cpu.header_only test_header_only)
endif()

if(TENON_COMPILED AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(kernels --source-file=*/ops/*,*/eigen/*,*/passes/*,*/nn/recurrent.cpp "--test-case-exclude=*long sum*,*2^31*")
  foreach(set baseline avx2)
    suite(cpu.${set} env TENON_INSTRUCTIONS=${set} $<TARGET_FILE:test_cpu> ${kernels})
  endforeach()
endif()

if(TENON_CUDA)
  set(cuda_groups ${groups} gpu_only)
  list(REMOVE_ITEM cuda_groups host_only cpu_kernels own_ops)
  tenon_cuda_source(cuda_sources own_ops ${own_ops})  # its functors are kernels
  foreach(group IN LISTS cuda_groups)
    tenon_gpu_source(cuda_sources ${group} ${${group}})
  endforeach()
  test_support(support_cuda ${tenon_gpu})
  tenon_program(test_cuda ${tenon_gpu} ${cuda_sources})
  target_link_libraries(test_cuda PRIVATE support_cuda)
  tenon_gpu_source(twin_source twin models/twin.cpp)
  tenon_program(twin_cuda ${tenon_gpu} ${twin_source})
  tenon_cuda_source(header_only_cuda header_only support/op_check.cpp cudnn/faults.cpp cudnn/own_convolutions.cpp ops/max_pool.cpp)
  tenon_program(test_header_only_cuda tenon::cudnn ${support} ${header_only_cuda})
  target_link_libraries(test_header_only_cuda PRIVATE doctest::doctest)
  suite(cuda test_cuda)
  suite(cuda.header_only test_header_only_cuda)
  suite(cuda.graph test_cuda --graph ${convolutions},*/ops/int8.cpp,*/epilogues.cpp)
  suite(cuda.legacy test_cuda --legacy --source-file=*/ops/*,*/nn/*)
  suite(cuda.autotuned test_cuda --autotune ${convolutions})
  suite(cuda.unmerged test_cuda --no-merge --no-cuda-graph)
  suite(cuda.no_nvrtc env TENON_NVRTC=libnone.so $<TARGET_FILE:test_cuda> --source-file=*/random_graphs.cpp,*/higher_order.cpp,*/choice.cpp)
  suite(cuda.no_workspace test_cuda --no-workspace --source-file=*/lenet.cpp --test-case-exclude=*deterministic*)

  # Built only when asked for. It runs on any library from 9.10 on.
  if(TENON_OLD_CUDNN)
    tenon_cuda_source(older_sources windows_9.10 ${windows})
    tenon_program(test_cuda_9.10 tenon::cudnn ${support} ${older_sources})
    target_include_directories(test_cuda_9.10 PRIVATE ${TENON_OLD_CUDNN}/9.10.1/include)
    target_link_libraries(test_cuda_9.10 PRIVATE doctest::doctest)
    set_target_properties(test_cuda_9.10 PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
else()
  skipped(cuda "it needs nvcc and cuDNN")
endif()

add_subdirectory(cudnn)
if(TENON_DISTRIBUTED)
  add_subdirectory(distributed)
else()
  skipped(ranks "it needs -DTENON_DISTRIBUTED=ON")
endif()

foreach(path examples/test_classifier examples/test_examples examples/test_gpt2 examples/test_gpu_transformers
     examples/test_images examples/test_vit io/test_pytorch models/test_models toolchain/test_compiled toolchain/test_docs toolchain/test_headers toolchain/test_install
     toolchain/test_mistakes toolchain/test_process)
  string(REGEX REPLACE ".*test_" "" name ${path})
  suite(${name} Python3::Interpreter -m pytest ${path}.py)
endforeach()
set_tests_properties(pytorch PROPERTIES DEPENDS "cpu;cpu.unmerged;cuda")
# The long ones start early, so that none runs alone at the end.
set_tests_properties(compiled docs examples headers install mistakes PROPERTIES COST 1000)
