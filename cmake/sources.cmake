# Builds the project's own programs. One source serves both backends, since it names `backend::best`.

add_library(tenon_warnings INTERFACE)
set(tenon_host_warnings -Wall -Wextra -Wshadow $<$<BOOL:${TENON_WERROR}>:-Werror>)
target_compile_options(tenon_warnings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:${tenon_host_warnings};-Wpedantic>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra;$<$<BOOL:${TENON_WERROR}>:-Werror=all-warnings;-Xcompiler=-Werror>>")

# tenon_unit(<variable> <name> <file>...) appends to the variable a file that includes the others, to be compiled as one.
function(tenon_unit variable name)
  list(TRANSFORM ARGN REPLACE "(.+)" "#include \"${CMAKE_CURRENT_SOURCE_DIR}/\\1\"\n")
  list(JOIN ARGN "" includes)
  file(CONFIGURE OUTPUT ${name} CONTENT "${includes}" @ONLY)
  set(${variable} ${${variable}} ${CMAKE_CURRENT_BINARY_DIR}/${name} PARENT_SCOPE)
endfunction()

# The same for nvcc.
macro(tenon_cuda_source variable name)
  tenon_unit(${variable} ${name}.cu ${ARGN})
endmacro()

# What most programs link, and for the GPU `tenon_gpu_source`, which is `tenon_cuda_source` unless nvcc isn't needed.
if(TENON_COMPILED)
  set(tenon_cpu tenon::compiled)
  set(tenon_gpu tenon::compiled_cudnn)
  macro(tenon_gpu_source variable name)
    tenon_unit(${variable} ${name}_cuda.cpp ${ARGN})
  endmacro()
else()
  set(tenon_cpu tenon::tenon)
  set(tenon_gpu tenon::cudnn)
  macro(tenon_gpu_source)
    tenon_cuda_source(${ARGN})
  endmacro()
endif()

# tenon_flags(<target> <one of Tenon's targets>)
function(tenon_flags name library)
  target_link_libraries(${name} PRIVATE ${library} tenon_warnings)
  # Only the stub of a kernel that the host compiler instantiated, and nvcc didn't, calls this. It would fail on the GPU,
  # so here it fails to link. Before CUDA 13, every kernel's stub calls it.
  if(library MATCHES "^tenon::.*cudnn$" AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    target_link_options(${name} PRIVATE LINKER:--wrap=cudaLaunchKernel)
  endif()
  # Beside the compiled runtime the suite is not optimised, which would leave these few with slow kernels.
  if(TENON_TESTS AND TENON_COMPILED AND library STREQUAL tenon::tenon)
    target_compile_options(${name} PRIVATE -O2)
  endif()
  # The compiled runtime chooses its instructions by itself.
  if(TENON_NATIVE AND NOT library MATCHES compiled)
    target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=>-march=native)
  endif()
endfunction()

# tenon_program(<name> <one of Tenon's targets> <file>...)
function(tenon_program name library)
  add_executable(${name} ${ARGN})
  tenon_flags(${name} "${library}")
  string(MAKE_C_IDENTIFIER "precompiled_${library}" precompiled)
  if(TARGET ${precompiled})
    target_precompile_headers(${name} REUSE_FROM ${precompiled})
  endif()
endfunction()

# With the compiled runtime, much of a program's time goes on reading the headers, so the suite reads them once.
if(TENON_TESTS AND TENON_COMPILED)
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  foreach(library ${tenon_cpu} ${tenon_gpu})
    if(TARGET ${library})
      string(MAKE_C_IDENTIFIER "precompiled_${library}" precompiled)
      add_library(${precompiled} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
      tenon_flags(${precompiled} ${library})
      target_precompile_headers(${precompiled} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<tenon.hpp$<ANGLE-R>>")
    endif()
  endforeach()
endif()
