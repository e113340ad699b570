cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES CXX)

find_package(sparselens 0.1 REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE sparselens::sparselens)
target_compile_options(consumer PRIVATE -std=c++17 -Wall -Wextra -Wpedantic -Werror)
