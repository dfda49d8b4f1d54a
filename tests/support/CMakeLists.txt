tilegraph_library(test_support PUBLIC tilegraph_common GTest::gmock)
