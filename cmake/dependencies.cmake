find_package(Threads REQUIRED)
find_package(TBB REQUIRED)
find_package(SQLite3 3.38 REQUIRED)  # The first with the JSON functions built in.
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(CLI11 REQUIRED)
find_package(Boost REQUIRED COMPONENTS context)
find_package(ZLIB REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
find_library(ZSTD_LIBRARY zstd REQUIRED)

# LLVM and lld are linked statically, so that the command runs on machines that have neither.
# llvm-config is used because LLVM's CMake package also demands libraries that we never call.
find_program(LLVM_CONFIG llvm-config-22 REQUIRED)
function(llvm_config result)
  execute_process(COMMAND ${LLVM_CONFIG} --link-static ${ARGN} OUTPUT_VARIABLE text
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(text)
  set(${result} ${text} PARENT_SCOPE)
endfunction()
llvm_config(llvm_include --includedir)
llvm_config(llvm_directory --libdir)
llvm_config(llvm_libraries --libs all-targets orcjit passes lto option irreader)

add_library(llvm INTERFACE)
target_include_directories(llvm SYSTEM INTERFACE ${llvm_include})
target_link_directories(llvm INTERFACE ${llvm_directory})
target_link_libraries(llvm INTERFACE
  "$<LINK_GROUP:RESCAN,-llldELF,-llldCommon,-lLLVMDTLTO,${llvm_libraries}>"
  ZLIB::ZLIB ${ZSTD_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
