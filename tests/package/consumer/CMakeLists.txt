cmake_minimum_required(VERSION 3.13)
project(consumer C)

find_package(PkgConfig REQUIRED)
pkg_check_modules(JACKDAW REQUIRED IMPORTED_TARGET jackdaw>=1.0)

add_executable(consumer consumer.c)
target_link_libraries(consumer PRIVATE PkgConfig::JACKDAW)
