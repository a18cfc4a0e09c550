# tirpp::prebuilt: the library's bodies, the .ipp files under `headers`, compiled once.
# An installed package holds no binary: the project that uses it compiles these, with its own compiler and flags.
function(_tirpp_add_prebuilt headers folder)
  add_library(tirpp_prebuilt STATIC EXCLUDE_FROM_ALL)
  add_library(tirpp::prebuilt ALIAS tirpp_prebuilt)
  target_link_libraries(tirpp_prebuilt PUBLIC tirpp::tirpp)
  target_compile_definitions(tirpp_prebuilt PUBLIC TIRPP_PREBUILT)
  set_target_properties(tirpp_prebuilt PROPERTIES POSITION_INDEPENDENT_CODE ON)

  # Each object compiles anew the inline code that it shares with others, so neighbouring layers are one object.
  # A layer that is not named here has its own.
  set(layers_of_lang ir script arith trace)
  set(layers_of_lower schedule)
  set(layers_of_tiling layout)
  set(layers_of_runtime sim codegen nvrtc driver tuning export)

  string(REGEX REPLACE "[][*?]" "[\\0]" pattern "${headers}")
  file(GLOB objects RELATIVE "${headers}/tirpp/detail" "${pattern}/tirpp/detail/*")
  list(REMOVE_ITEM objects ${layers_of_lang} ${layers_of_lower} ${layers_of_tiling} ${layers_of_runtime})
  foreach(object IN LISTS objects)
    set(content "")
    foreach(layer IN LISTS layers_of_${object} object)
      file(GLOB bodies CONFIGURE_DEPENDS RELATIVE "${headers}" "${pattern}/tirpp/detail/${layer}/*.ipp")
      foreach(body IN LISTS bodies)
        string(APPEND content "#include \"${body}\"\n")
      endforeach()
    endforeach()
    if(content)
      file(CONFIGURE OUTPUT "${folder}/${object}.cpp" CONTENT "${content}")
      target_sources(tirpp_prebuilt PRIVATE "${folder}/${object}.cpp")
    endif()
  endforeach()
endfunction()
