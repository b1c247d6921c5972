# Fails if one of FILES includes a header from a folder of SOURCE that is neither its own nor among ALLOWED.
cmake_minimum_required(VERSION 3.28)

foreach(file IN LISTS FILES)
  cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${SOURCE} OUTPUT_VARIABLE name)
  cmake_path(GET name PARENT_PATH own)
  file(STRINGS ${file} includes REGEX "^[ \t]*#[ \t]*include[ \t]*[\"<]")
  foreach(line IN LISTS includes)
    string(REGEX REPLACE "^[^\"<]*[\"<]([^\">]*).*" "\\1" header "${line}")
    # The compiler looks beside the file first.
    set(path ${own}/${header})
    if(NOT EXISTS ${SOURCE}/${path})
      set(path ${header})
    endif()
    cmake_path(NORMAL_PATH path)
    cmake_path(GET path PARENT_PATH folder)
    if(EXISTS ${SOURCE}/${path} AND NOT folder STREQUAL own AND NOT folder IN_LIST ALLOWED)
      message(SEND_ERROR "src/${name} includes ${header}, but its CMakeLists.txt does not list ${folder}. "
                         "Add that folder to USES, unless it uses this one.")
    endif()
  endforeach()
endforeach()
