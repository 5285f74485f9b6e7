# These templates are copied with their comments. src/emit/language.h lists their variables.
kernel_files += files(
  'c_epilogue.cl', 'c_prologue.cl', 'glsl_buffer.cl', 'hlsl_buffer.cl', 'opencl_float64_prologue.cl',
)

# The C preprocessor translates the functions into each language and precision.
foreach variant : [
  ['opencl', 32], ['opencl', 64], ['c', 32], ['c', 64], ['cuda', 32], ['cuda', 64], ['glsl', 32], ['hlsl', 32],
]
  kernel_files += custom_target(
    input: 'library.cl',
    output: '@0@_float@1@.cl'.format(variant[0], variant[1]),
    command: cc.cmd_array() + [
      '-E', '-P', '-undef', '-nostdinc', '-DIS_@0@=1'.format(variant[0].to_upper()),
      '-DFLOAT64=@0@'.format(variant[1] / 64), '-x', 'c', '@INPUT@', '-o', '@OUTPUT@',
    ],
    depend_files: math_files + files('dialect.cl', 'shader_math.cl'),
  )
endforeach
