# scripts/fuzz runs these. Other builds only compile them.
add_library(fuzz_entry OBJECT entry.cpp)
target_include_directories(fuzz_entry PUBLIC ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(fuzz_entry PUBLIC warpfold_schedule)

foreach(parser expressions notation npy graphs kernels)
  if(CMAKE_CXX_FLAGS_RELEASE MATCHES fuzzer)
    add_executable(fuzz_${parser} ${parser}.cpp)
    target_link_options(fuzz_${parser} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${parser} OBJECT ${parser}.cpp)
  endif()
  target_link_libraries(fuzz_${parser} PRIVATE fuzz_entry)
endforeach()
target_link_libraries(fuzz_graphs PRIVATE warpfold_formats)
target_link_libraries(fuzz_kernels PRIVATE warpfold_formats)
target_link_libraries(fuzz_npy PRIVATE warpfold_formats)
# Its module would bring LLVM along.
target_sources(fuzz_notation PRIVATE ${PROJECT_SOURCE_DIR}/src/api/notation.cpp)
