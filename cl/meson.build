kernel_files = []
foreach directory : ['math', 'emit', 'train'] + kernel_directories
  subdir(directory)
endforeach

embedded_kernels = custom_target('kernels',
  input: kernel_files,
  output: 'kernels.c',
  command: [find_program('../tools/embed.sh'), '@INPUT@'],
  capture: true,
)
