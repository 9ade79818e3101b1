warpfold_test(warpfold_deploy warpfold_tuning_core warpfold_runtime ${CMAKE_DL_LIBS})
