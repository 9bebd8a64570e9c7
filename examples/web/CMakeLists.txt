# A project of its own, since it needs Emscripten's toolchain. scripts/web-page builds it.

cmake_minimum_required(VERSION 3.22)
project(tenon_web CXX)

add_subdirectory(../.. tenon)
add_executable(lenet lenet.cpp)
target_link_libraries(lenet PRIVATE tenon::tenon)
target_link_options(lenet PRIVATE -sMODULARIZE -sEXPORT_ES6 -sENVIRONMENT=web -sEXPORTED_RUNTIME_METHODS=FS,HEAPF32,ccall)
set_target_properties(lenet PROPERTIES RUNTIME_OUTPUT_DIRECTORY page)
foreach(name index.html page.js)
  configure_file(${name} page/${name} COPYONLY)
endforeach()
