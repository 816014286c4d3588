# torch_link_guard(TARGET [ARGUMENTS OF CHECK...]) checks a target each time it is linked.
find_program(TORCH_LINK_GUARD torch-link-guard REQUIRED)

function(torch_link_guard target)
  add_custom_command(TARGET ${target} POST_BUILD
    COMMAND "${TORCH_LINK_GUARD}" check --clean-env ${ARGN} "$<TARGET_FILE:${target}>"
    VERBATIM)
endfunction()
