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

# tenon_use_nvidia(<interface target> <CUDNN or NCCL>)
function(tenon_use_nvidia target upper)
  # Not as a system folder, which would come after the toolkit's own copy.
  if(NOT ${upper}_INCLUDE_DIR IN_LIST CUDAToolkit_INCLUDE_DIRS AND NOT ${upper}_INCLUDE_DIR IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
    target_compile_options(${target} INTERFACE "-I${${upper}_INCLUDE_DIR}")
  endif()
  target_link_libraries(${target} INTERFACE ${${upper}_LIBRARY})
endfunction()
