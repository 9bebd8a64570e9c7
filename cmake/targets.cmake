# Defines tenon::tenon, and those of tenon::cudnn and tenon::distributed that `tenon_parts` names. The source tree and
# the installed package both read it, and define `tenon_include` and `tenon_add_target(<name>)` first.

include(${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake)

tenon_require(Eigen3 libeigen3-dev NO_MODULE)
tenon_require(Boost libboost-dev NO_MODULE)
find_package(Threads REQUIRED)
find_package(nlohmann_json QUIET)  # only <dsl/io.hpp> needs it

# See dsl/core/compiler.hpp.
set(tenon_narrow_moves)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.[0-2]"
   AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(tenon_narrow_moves -mmove-max=128 -mstore-max=128 -DTENON_NARROW_MOVES)
endif()

if(NOT TARGET tenon::tenon)
  tenon_add_target(tenon)
  target_include_directories(${tenon_target} INTERFACE ${tenon_include})
  target_compile_features(${tenon_target} INTERFACE cxx_std_20)
  target_link_libraries(${tenon_target} INTERFACE Eigen3::Eigen Boost::headers Threads::Threads)
  # Tenon's own suite goes without, as a plain compiler line does.
  if(NOT TENON_TESTS)
    target_compile_options(${tenon_target} INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${tenon_narrow_moves}>")
  endif()
  if(nlohmann_json_FOUND)
    target_link_libraries(${tenon_target} INTERFACE nlohmann_json::nlohmann_json)
  endif()
endif()

if(cudnn IN_LIST tenon_parts OR compiled_cudnn IN_LIST tenon_parts)
  tenon_require(CUDAToolkit "NVIDIA's cuda-toolkit-13-0 or later" 13)
  tenon_find_nvidia(cudnn 9)
  if(NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
    message(FATAL_ERROR "Tenon needs cuDNN: install NVIDIA's libcudnn9-dev-cuda-13, conda's cudnn or pip's nvidia-cudnn-cu13, or set CUDNN_ROOT")
  endif()
endif()

# tenon_use_cudnn(<target> <INTERFACE or PUBLIC> <the CUDA runtime's target>)
function(tenon_use_cudnn target scope runtime)
  target_compile_definitions(${target} INTERFACE TENON_CUDNN)
  # CMake knows nvcc's C++20 flag only from 3.25.2.
  if(cuda_std_20 IN_LIST CMAKE_CUDA_COMPILE_FEATURES)
    target_compile_features(${target} INTERFACE cuda_std_20)
  else()
    target_compile_options(${target} INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION "" CACHE INTERNAL "")
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION "" CACHE INTERNAL "")
  endif()
  tenon_use_nvidia(${target} CUDNN ${scope})
  target_link_libraries(${target} ${scope} tenon::tenon CUDA::cublasLt ${runtime})
endfunction()

# tenon_use_compiled(<library> <compiled or compiled_cudnn> <INTERFACE or PUBLIC>)
function(tenon_use_compiled target name scope)
  get_target_property(type ${target} TYPE)
  target_compile_definitions(${target} INTERFACE TENON_COMPILED)
  target_link_libraries(${target} ${scope} tenon::tenon)
  if(type STREQUAL STATIC_LIBRARY)
    target_link_options(${target} INTERFACE $<HOST_LINK:LINKER:--gc-sections>)
    set(runtime CUDA::cudart_static)
  else()
    set(runtime CUDA::cudart)  # the library and the user's kernels must have the same one
  endif()
  if(name STREQUAL compiled_cudnn)
    tenon_use_cudnn(${target} ${scope} ${runtime})
  endif()
endfunction()

if(cudnn IN_LIST tenon_parts AND NOT TARGET tenon::cudnn)
  tenon_choose_cuda_architectures()
  enable_language(CUDA)
  tenon_add_target(cudnn)
  tenon_use_cudnn(${tenon_target} INTERFACE CUDA::cudart_static)
endif()

if(distributed IN_LIST tenon_parts AND NOT TARGET tenon::distributed)
  set(MPI_CXX_SKIP_MPICXX ON)
  tenon_require(MPI libopenmpi-dev COMPONENTS CXX)
  tenon_add_target(distributed)
  target_link_libraries(${tenon_target} INTERFACE tenon::tenon MPI::MPI_CXX)
  # Only a program that has cuDNN too needs NCCL, and without it the header says so.
  if(TARGET tenon::cudnn OR compiled_cudnn IN_LIST tenon_parts)
    tenon_find_nvidia(nccl 2)
  endif()
  if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
    tenon_use_nvidia(${tenon_target} NCCL INTERFACE)
  endif()
endif()
