# The build directory gets an importable copy of the package.
package_directory = python.get_install_dir(pure: false, subdir: 'clmlp')
foreach file_name : [
  '__init__.py', '_arrays.py', '_device.py', '_errors.py', '_estimators.py', '_files.py', '_model.py',
  '_native.pyi', '_net_pool.py', '_opencl.py', '_plot.py', '_port.py', '_progress.py', '_dataframes.py', '_training.py',
  'py.typed',
]
  configure_file(input: file_name, output: file_name, copy: true, install: is_wheel, install_dir: package_directory)
endforeach

shared_module('_native', extension_sources,
  name_prefix: '',
  name_suffix: 'abi3.so',
  c_args: '-DPy_LIMITED_API=0x030b0000',
  # Another libclmlp in the process must not replace this copy's functions.
  link_args: cc.get_supported_link_arguments('-Wl,--exclude-libs,ALL'),
  dependencies: [
    static_clmlp_dep,
    opencl.partial_dependency(compile_args: true, includes: true),
    python_dep.partial_dependency(compile_args: true, includes: true).as_system(),
  ],
  gnu_symbol_visibility: 'hidden',
  install: is_wheel,
  install_dir: package_directory,
)

# Model.plot runs this copy, because the directory of the installed command is not always known.
if csv.found()
  executable('_command', dependencies: [command_dep, static_clmlp_dep], install: is_wheel, install_dir: package_directory)
endif
