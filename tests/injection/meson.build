wrapped_functions = [
  'malloc', 'calloc', 'realloc', 'strdup', 'realpath', 'free', 'fwrite', 'fsync', 'rename',
  'unlink', 'clCreateBuffer',
  'clCreateCommandQueue', 'clCreateContext', 'clCreateKernel', 'clCreateProgramWithSource',
  'clCreateProgramWithBinary', 'clEnqueueMapBuffer', 'clEnqueueBarrierWithWaitList',
  'clEnqueueMarkerWithWaitList', 'clEnqueueCopyBuffer', 'clEnqueueNDRangeKernel',
  'clEnqueueReadBuffer', 'clEnqueueWriteBuffer', 'clEnqueueReadBufferRect',
  'clEnqueueWriteBufferRect', 'clEnqueueUnmapMemObject', 'clBuildProgram', 'clFlush',
  'clSetKernelArg', 'clGetPlatformIDs', 'clGetDeviceIDs', 'clGetKernelWorkGroupInfo',
  'clGetPlatformInfo', 'clGetDeviceInfo', 'clGetCommandQueueInfo', 'clGetMemObjectInfo',
  'clGetProgramInfo', 'clFinish', 'clWaitForEvents', 'clRetainCommandQueue', 'clRetainContext',
  'clRetainMemObject', 'clRetainProgram', 'clReleaseCommandQueue', 'clReleaseContext',
  'clReleaseMemObject', 'clReleaseProgram', 'clReleaseKernel', 'clReleaseEvent',
  'clGetEventInfo', 'CLBlastSgemmWithTempBuffer', 'clmlp_load_function', 'pthread_mutex_lock',
]
wrap_arguments = []
foreach function : wrapped_functions
  wrap_arguments += '-Wl,--wrap=' + function
endforeach

if cc.has_link_argument(wrap_arguments[0])
  injection_tests = executable('injection-tests',
    'disk.c', 'loader.c', 'memory.c', 'opencl.c', 'real_time.c', 'scenarios.c',
    '../c/main.c', '../c/random_graph.c', '../c/support.c', random_model_sources,
    c_args: ['-D_GNU_SOURCE', '-DSUITES=SUITE(injection)SUITE(disk)SUITE(real_time)'] + (clblast.found() ? ['-DHAS_CLBLAST'] : []),
    link_args: wrap_arguments,
    include_directories: [cli_headers, include_directories('../c')],
    dependencies: [internals_dep, check],
  )
  test('injection', injection_tests, workdir: meson.current_source_dir() / '../models/exported', timeout: 900,
    suite: 'slow_with_sanitizers',
  )
endif
