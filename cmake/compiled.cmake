# Builds tenon::compiled, and beside tenon::cudnn also tenon::compiled_cudnn, from src/. Each is static, or shared under
# BUILD_SHARED_LIBS. Without TENON_COMPILED they are built only for a target that links them.

set(tenon_src ${PROJECT_SOURCE_DIR}/src)
set(tenon_kernels convolution sequences recurrence functions elementwise reductions norms indexing training int8 algebra)

# tenon_objects(<name> <the instruction set, as in backend/eigen/simd/instruction_sets.hpp> <source>...)
function(tenon_objects name set)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${ARGN})
  target_link_libraries(${name} PRIVATE tenon::tenon $<TARGET_NAME_IF_EXISTS:tenon_warnings>)
  target_compile_definitions(${name} PRIVATE TENON_COMPILED TENON_INSTRUCTION_SET=${set} NDEBUG)
  # A source's options come last, so they override whatever an enclosing project adds to every target.
  set_property(TARGET ${name} PROPERTY TENON_FLAGS -O2 -fno-lto -ffunction-sections -fdata-sections -fno-semantic-interposition
    -fvisibility=default -fno-visibility-inlines-hidden ${tenon_flags_for_${set}})
  set(flags $<TARGET_PROPERTY:TENON_FLAGS>)
  set_property(SOURCE ${ARGN} PROPERTY COMPILE_OPTIONS "$<IF:$<COMPILE_LANGUAGE:CUDA>,-Xcompiler=$<JOIN:${flags},$<COMMA>>,${flags}>")
  set(seal sh ${PROJECT_SOURCE_DIR}/cmake/seal.sh ${CMAKE_NM} ${CMAKE_OBJCOPY} ${CMAKE_OBJDUMP} ${set})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF INTERPROCEDURAL_OPTIMIZATION OFF
    CUDA_SEPARABLE_COMPILATION OFF)
  foreach(language CXX CUDA)
    set_property(TARGET ${name} PROPERTY ${language}_COMPILER_LAUNCHER ${seal} ${CMAKE_${language}_COMPILER_LAUNCHER})
  endforeach()
  set(tenon_all_objects ${tenon_all_objects} $<TARGET_OBJECTS:${name}> PARENT_SCOPE)
endfunction()

# tenon_library(<compiled or compiled_cudnn> <the file's name>), of all objects so far.
function(tenon_library name file)
  set(target tenon_${name})
  tenon_objects(${target}_match baseline ${tenon_src}/match.cpp)
  add_library(${target} ${tenon_all_objects})
  add_library(tenon::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file} VERSION ${PROJECT_VERSION} LINKER_LANGUAGE CXX
    EXCLUDE_FROM_ALL $<NOT:$<BOOL:${TENON_COMPILED}>>)
  # The CPU's workers never end, so a shared library must stay mapped after dlclose.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
  tenon_use_compiled(${target} ${name} PUBLIC)
endfunction()

list(TRANSFORM tenon_kernels REPLACE "(.+)" "${tenon_src}/kernels/\\1.cpp" OUTPUT_VARIABLE tenon_kernel_sources)
set(tenon_all_objects)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Each undoes the project's own flags, such as -march=native.
  set(tenon_flags_for_baseline -march=x86-64 -mno-sse3)
  set(tenon_flags_for_avx2 -march=x86-64 -mavx2 -mfma -mf16c -mno-avx512f)
  set(tenon_flags_for_avx2_vnni ${tenon_flags_for_avx2} -mavxvnni)
  set(tenon_flags_for_avx512 -march=x86-64 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma ${tenon_narrow_moves})
  set(tenon_flags_for_avx512_vnni ${tenon_flags_for_avx512} -mavx512vnni)
  foreach(set avx2 avx512)
    tenon_objects(tenon_${set} ${set} ${tenon_kernel_sources})
    tenon_objects(tenon_${set}_vnni ${set}_vnni ${tenon_src}/kernels/int8.cpp)
  endforeach()
endif()
tenon_objects(tenon_baseline baseline ${tenon_src}/runtime.cpp ${tenon_src}/files.cpp ${tenon_kernel_sources})
tenon_objects(tenon_linked baseline ${tenon_src}/linked.cpp)
set_property(TARGET tenon_linked PROPERTY CXX_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
tenon_library(compiled tenon)

if(TARGET tenon::cudnn)
  set(tenon_gpu_sources ${tenon_src}/gpu_runtime.cu)
  foreach(name IN LISTS tenon_kernels)
    file(CONFIGURE OUTPUT kernels/${name}.cu CONTENT "#include \"${tenon_src}/kernels/${name}.cpp\"\n")
    list(APPEND tenon_gpu_sources ${PROJECT_BINARY_DIR}/kernels/${name}.cu)
  endforeach()
  tenon_objects(tenon_gpu baseline ${tenon_gpu_sources})
  tenon_library(compiled_cudnn tenon_cudnn)
  target_link_libraries(tenon_gpu PRIVATE tenon::cudnn)
  target_compile_definitions(tenon_compiled_cudnn_match PRIVATE TENON_CUDNN)
endif()
