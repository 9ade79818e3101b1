set(json nlohmann_json::nlohmann_json)
set(toml tomlplusplus::tomlplusplus)

warpfold_module(base PRIVATE ${json} TBB::tbb)
warpfold_module(problem USES base PRIVATE ${json})
warpfold_module(log USES base PRIVATE SQLite::SQLite3 ${json})
warpfold_module(operator USES problem PRIVATE ${toml} TBB::tbb)
warpfold_module(space USES operator)
warpfold_module(formats USES space log PRIVATE ${json} ${toml} ${CSV_LIBRARY} ZLIB::ZLIB)
warpfold_module(search USES formats PRIVATE Eigen3::Eigen)
warpfold_module(devices USES problem PRIVATE TBB::tbb ${CMAKE_DL_LIBS})
warpfold_module(toolkits USES devices)
warpfold_module(target USES toolkits PRIVATE ${toml})
warpfold_module(schedule USES space target)
warpfold_module(ir USES target)
warpfold_module(lowering USES ir schedule)
warpfold_module(backends USES ir PRIVATE llvm)
warpfold_module(emulator USES devices PRIVATE llvm Boost::context)
warpfold_module(measure USES operator devices PRIVATE ${json} TBB::tbb)
warpfold_module(runtime_core FOLDER runtime USES devices log PRIVATE ${json} TBB::tbb)
warpfold_module(kernels USES backends formats log lowering measure PRIVATE ${json})
warpfold_module(deploy USES kernels runtime_core PRIVATE TBB::tbb)
warpfold_module(tuning_core FOLDER tuning USES deploy emulator search PRIVATE TBB::tbb)
warpfold_module(report USES kernels PRIVATE ${json} TBB::tbb)
warpfold_module(api USES deploy report tuning_core PRIVATE ${toml} ${CMAKE_DL_LIBS})
warpfold_module(cli USES api PRIVATE CLI11::CLI11 ${json})

warpfold_embed(operator ops embedded_operators)
warpfold_embed(target targets embedded_targets)
warpfold_embed(api workloads embedded_workloads)
include(${PROJECT_SOURCE_DIR}/cmake/page.cmake)
warpfold_embed_page(report embedded_page)
target_include_directories(warpfold_api PUBLIC ${PROJECT_SOURCE_DIR}/include)
file(RELATIVE_PATH command ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR}/warpfold)
target_compile_definitions(warpfold_api PRIVATE WARPFOLD_COMMAND_FROM_LIBRARY="${command}"
                           WARPFOLD_VERSION="${PROJECT_VERSION}")

# The runtime's C API is in its module, and the shared library is that module with nothing else
# exported. It is never unloaded, since TBB's threads may be in it.
target_include_directories(warpfold_runtime_core PUBLIC ${PROJECT_SOURCE_DIR}/include)
add_library(warpfold_runtime SHARED $<TARGET_OBJECTS:warpfold_runtime_core>)
target_include_directories(warpfold_runtime INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(warpfold_runtime PRIVATE warpfold_devices warpfold_log)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/runtime/exports.map)
target_link_options(warpfold_runtime PRIVATE LINKER:--version-script=${exports},--as-needed,-z,nodelete)
set_target_properties(warpfold_runtime PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      OUTPUT_NAME warpfold_runtime LINK_DEPENDS ${exports} LINKER_LANGUAGE CXX)

# The tuning API, likewise. Its structs are laid out by the caller, so each minor version has its
# own soname.
add_library(warpfold_tuning SHARED $<TARGET_OBJECTS:warpfold_api>)
target_include_directories(warpfold_tuning INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(warpfold_tuning INTERFACE cxx_std_20)
target_link_libraries(warpfold_tuning PRIVATE warpfold_api)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
target_link_options(warpfold_tuning PRIVATE LINKER:--version-script=${exports},--as-needed,-z,nodelete)
set_target_properties(warpfold_tuning PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                      OUTPUT_NAME warpfold LINK_DEPENDS ${exports} LINKER_LANGUAGE CXX)

add_executable(warpfold main.cpp)
target_link_libraries(warpfold PRIVATE warpfold_cli)
set_target_properties(warpfold PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
