# Each instruction set's name, vector size in bytes, register count and compiler flags, from the
# slowest. instruction_sets.c detects them.
if host_machine.cpu_family() == 'x86_64'
  instruction_sets = [
    ['sse2', 16, 16, []],
    ['avx2', 32, 16, ['-mavx2', '-mfma']],
    ['avx512', 64, 32, ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mfma', '-mprefer-vector-width=512']],
  ]
elif host_machine.cpu_family() == 'aarch64'
  instruction_sets = [['neon', 16, 32, []]]
else
  instruction_sets = [['portable', 16, 16, []]]
endif

# Some of GCC's tunings would split a sum's multiply-adds, and on Windows it misaligns the stack.
host_kernel_arguments = ['-ffp-contract=fast', '-fno-math-errno', '-fno-trapping-math']
host_kernel_arguments += cc.get_supported_arguments(
  ['-Wno-psabi'] + (cc.get_id() == 'gcc' ? ['--param=avoid-fma-max-bits=0'] : []) +
  (on_windows ? ['-Wa,-muse-unaligned-vector-move'] : []),
)
is_sanitized = get_option('b_sanitize') != 'none'
if is_sanitized
  host_kernel_arguments += '-DIS_SANITIZED'
endif
host_kernel_sources = files('dense.c', 'integer_dense.c', 'operations.c')
host_kernel_headers = [public_headers, private_headers, include_directories('../../..')]

host_kernel_libraries = []
instruction_set_definition = '-DINSTRUCTION_SETS='
foreach set : instruction_sets
  instruction_set_definition += 'INSTRUCTION_SET(@0@)'.format(set[0])
  foreach bits : [32, 64]
    variant = '@0@_float@1@'.format(set[0], bits)
    host_kernel_libraries += static_library(variant, host_kernel_sources,
      c_args: host_kernel_arguments + set[3] + [
        '-DVARIANT=' + variant, '-DFLOAT64=@0@'.format(bits / 64),
        '-DVECTOR_BYTES=@0@'.format(set[1]), '-DREGISTER_COUNT=@0@'.format(set[2]),
      ],
      include_directories: host_kernel_headers,
      gnu_symbol_visibility: 'hidden',
      pic: true,
      # Without optimisation, the accumulators would be in memory.
      override_options: [is_sanitized ? 'optimization=1' : 'optimization=2'],
    )
  endforeach
endforeach
