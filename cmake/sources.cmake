# Builds the project's own programs. One source serves both backends, since it names `backend::best`.

add_library(tenon_warnings INTERFACE)
set(tenon_host_warnings -Wall -Wextra -Wshadow $<$<BOOL:${TENON_WERROR}>:-Werror>)
target_compile_options(tenon_warnings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:${tenon_host_warnings};-Wpedantic>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra;$<$<BOOL:${TENON_WERROR}>:-Werror=all-warnings;-Xcompiler=-Werror>>")

# tenon_cuda_source(<variable> <name> <file>...): a .cu file that includes the C++ files, for nvcc to compile as one.
function(tenon_cuda_source variable name)
  list(TRANSFORM ARGN REPLACE "(.+)" "#include \"${CMAKE_CURRENT_SOURCE_DIR}/\\1\"\n")
  list(JOIN ARGN "" includes)
  file(CONFIGURE OUTPUT ${name}.cu CONTENT "${includes}" @ONLY)
  set(${variable} ${${variable}} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cu PARENT_SCOPE)
endfunction()

# tenon_flags(<target> <tenon::tenon or tenon::cudnn>)
function(tenon_flags name library)
  target_link_libraries(${name} PRIVATE ${library} tenon_warnings)
  # Only the stub of a kernel that the host compiler instantiated, and nvcc didn't, calls this. It would fail on the GPU,
  # so here it fails to link.
  if(library STREQUAL tenon::cudnn)
    target_link_options(${name} PRIVATE LINKER:--wrap=cudaLaunchKernel)
  endif()
  if(TENON_NATIVE)
    target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=>-march=native)
  endif()
endfunction()

# tenon_program(<name> <tenon::tenon or tenon::cudnn> <file>...)
function(tenon_program name library)
  add_executable(${name} ${ARGN})
  tenon_flags(${name} ${library})
endfunction()
