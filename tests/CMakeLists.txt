find_package(GTest REQUIRED)

add_present(support formats snapshot client)
if(TILEGRAPH_SERVER)
  add_present(kernels server/support server/base server/backend server/model server/store server/metrics
    server/engine server/rpc fuzz)
endif()
