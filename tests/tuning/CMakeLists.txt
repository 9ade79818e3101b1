add_executable(scripted_child scripted_child.cpp)
target_compile_options(scripted_child PRIVATE -O1)
target_include_directories(scripted_child PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(scripted_child PRIVATE warpfold_schedule nlohmann_json::nlohmann_json)

warpfold_test(warpfold_tuning_core warpfold_deploy)
add_dependencies(tuning_test scripted_child faulty_worker)
target_compile_definitions(tuning_test PRIVATE WARPFOLD_CHILD="$<TARGET_FILE:scripted_child>"
                           WARPFOLD_WORKER="$<TARGET_FILE:faulty_worker>")
