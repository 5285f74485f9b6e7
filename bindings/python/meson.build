python_feature = get_option('python')
python = import('python').find_installation(required: is_wheel ? true : python_feature)
if not python.found()
  subdir_done()
endif
# The stable ABI has the buffer protocol since 3.11.
python_dep = python.dependency(version: '>=3.11', required: is_wheel ? true : python_feature)
if not python_dep.found()
  subdir_done()
endif

extension_sources = files(
  'native/arrays.c', 'native/convert.c', 'native/device.c', 'native/fast_call.c', 'native/model.c',
  'native/module.c', 'native/net.c', 'native/trainer.c',
)

subdir('clmlp')
