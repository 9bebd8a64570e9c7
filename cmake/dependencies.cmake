# Finding what Tenon needs, with a message that names what to install.

# tenon_require(<CMake's package> <Debian's package> <argument of find_package>...)
macro(tenon_require name package)
  find_package(${name} QUIET ${ARGN})
  if(NOT ${name}_FOUND)
    message(FATAL_ERROR "Tenon needs ${name}: install ${package}, or add its folder to CMAKE_PREFIX_PATH")
  endif()
endmacro()

# tenon_find_nvidia(<cudnn or nccl> <major version>) sets CUDNN_INCLUDE_DIR and CUDNN_LIBRARY, or NCCL's. It looks in
# CUDNN_ROOT or NCCL_ROOT, the active conda environment, the CUDA toolkit, NVIDIA's wheel in python3, and the system.
function(tenon_find_nvidia name major)
  string(TOUPPER ${name} upper)
  execute_process(COMMAND python3 -c "import nvidia.${name} as wheel; print(list(wheel.__path__)[0])"
    OUTPUT_VARIABLE wheel OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_path(${upper}_INCLUDE_DIR ${name}.h PATH_SUFFIXES include NO_CMAKE_PATH NO_CMAKE_ENVIRONMENT_PATH
    HINTS ${${upper}_ROOT} ENV ${upper}_ROOT ${CMAKE_PREFIX_PATH} ENV CONDA_PREFIX ${CUDAToolkit_INCLUDE_DIRS} ${wheel})
  # The one beside that header. A wheel has only the name with the version.
  find_library(${upper}_LIBRARY NAMES ${name} lib${name}.so.${major} NAMES_PER_DIR PATH_SUFFIXES lib lib64
    NO_CMAKE_PATH NO_CMAKE_ENVIRONMENT_PATH HINTS ${${upper}_INCLUDE_DIR}/..)
endfunction()

# tenon_use_nvidia(<target> <CUDNN or NCCL> <INTERFACE or PUBLIC>)
function(tenon_use_nvidia target upper scope)
  # Not as a system folder, which would come after the toolkit's own copy.
  if(NOT ${upper}_INCLUDE_DIR IN_LIST CUDAToolkit_INCLUDE_DIRS AND NOT ${upper}_INCLUDE_DIR IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
    target_compile_options(${target} INTERFACE "-I${${upper}_INCLUDE_DIR}")
  endif()
  target_link_libraries(${target} ${scope} ${${upper}_LIBRARY})
endfunction()

# tenon_local_cuda_architectures(<variable>): those of this machine's GPUs. Without one that nvcc knows, each that has
# kernels of its own in Tenon, and the last one's PTX for later GPUs.
function(tenon_local_cuda_architectures variable)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE listing RESULT_VARIABLE failure ERROR_QUIET TIMEOUT 60)
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code OUTPUT_VARIABLE known ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+[.][0-9]" capabilities "${listing}")
  set(found)
  foreach(capability IN LISTS capabilities)
    string(REPLACE "." "" architecture ${capability})
    if(NOT failure AND known MATCHES "sm_${architecture}\n")
      list(APPEND found ${architecture})
    endif()
  endforeach()
  if(NOT found)
    set(found 75-real 80-real 90)
  endif()
  list(REMOVE_DUPLICATES found)
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

# CMake's default for CMAKE_CUDA_ARCHITECTURES is nvcc's oldest GPU. This replaces it, once, unless the user has chosen.
function(tenon_choose_cuda_architectures)
  if(TENON_CUDA_ARCHITECTURES_CONSIDERED)
    return()
  endif()
  set(TENON_CUDA_ARCHITECTURES_CONSIDERED ON CACHE INTERNAL "")
  if(NOT "$ENV{CUDAARCHS}" STREQUAL "" OR " ${CMAKE_CUDA_FLAGS} $ENV{CUDAFLAGS}" MATCHES " --?(arch|gencode|gpu-arch|generate-code)")
    return()
  endif()
  # A project that has enabled CUDA already has that default in its cache, under CMake's own help text.
  if(DEFINED CMAKE_CUDA_ARCHITECTURES)
    get_property(help CACHE CMAKE_CUDA_ARCHITECTURES PROPERTY HELPSTRING)
    file(STRINGS ${CMAKE_SOURCE_DIR}/CMakeLists.txt settings REGEX "^[^#]*(set|SET) *[(] *CMAKE_CUDA_ARCHITECTURES")
    set(oldest 75)
    if(CUDAToolkit_VERSION_MAJOR EQUAL 12)
      set(oldest 52)
    endif()
    if(settings OR NOT "${help}" STREQUAL "CUDA architectures" OR NOT CMAKE_CUDA_ARCHITECTURES STREQUAL oldest)
      return()
    endif()
  endif()
  tenon_local_cuda_architectures(architectures)
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "CUDA architectures, first chosen by Tenon" FORCE)
  message(STATUS "Tenon: CMAKE_CUDA_ARCHITECTURES was not set, and is now ${architectures}")
endfunction()
