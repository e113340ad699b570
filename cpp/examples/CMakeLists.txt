cmake_minimum_required(VERSION 3.21)
project(sparselens_example LANGUAGES CXX)

find_package(sparselens 0.1 REQUIRED)
add_executable(learn_and_code learn_and_code.cpp)
target_link_libraries(learn_and_code PRIVATE sparselens::sparselens)
