# Fails if HEADER declares a call that could take GPU memory, or a new version of a hooked one, which LIBRARY does not
# export and EXEMPT does not list. COMPILER and NM are the tools to use.
cmake_minimum_required(VERSION 3.28)

execute_process(COMMAND ${COMPILER} -E -P -D__CUDA_API_VERSION_INTERNAL -x c++ ${HEADER}
                OUTPUT_VARIABLE header COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "CUresult[ \n]+cu[A-Za-z0-9_]+" declared "${header}")
list(TRANSFORM declared REPLACE "CUresult[ \n]+" "")
if(NOT cuMemAlloc_v2 IN_LIST declared)
  message(FATAL_ERROR "The scan finds no cuMemAlloc_v2 in ${HEADER}, so it no longer reads that header right.")
endif()

execute_process(COMMAND ${NM} -D --defined-only ${LIBRARY} OUTPUT_VARIABLE exports COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "cu[A-Z][A-Za-z0-9_]+" hooked "${exports}")
list(TRANSFORM hooked REPLACE "_.*" "" OUTPUT_VARIABLE hooked_families)
file(STRINGS ${EXEMPT} exempt REGEX "^cu")
string(REPLACE " " ";" exempt "${exempt}")

set(suspect "Alloc|Create|Load|Import|Retain|Reserve|Map([^p]|$)|Mapped|Instantiate|Upload|Launch|SetLimit|Bind|Open")
string(APPEND suspect "|Restore|AddNode|Begin(C|Rec)apture|Free|Release|Trim")
set(unknown "")
foreach(call IN LISTS declared)
  string(REGEX REPLACE "_.*" "" family ${call})
  if((call MATCHES ${suspect} OR family IN_LIST hooked_families) AND NOT call IN_LIST hooked AND NOT call IN_LIST exempt)
    list(APPEND unknown ${call})
  endif()
endforeach()
if(unknown)
  list(JOIN unknown " " unknown)
  message(FATAL_ERROR "These calls could pass the memory limit: ${unknown}. Hook each, or list it in ${EXEMPT}.")
endif()
