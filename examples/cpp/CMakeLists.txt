cmake_minimum_required(VERSION 3.28)
project(neighbor_sums LANGUAGES C CXX)

find_package(tilegraph 0.1 REQUIRED)

add_executable(neighbor_sums neighbor_sums.cc)
target_link_libraries(neighbor_sums PRIVATE tilegraph::client)
