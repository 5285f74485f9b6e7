#include "module.h"

PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "clmlp._native", NULL, -1};
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddFunctions(module, device_methods) ||
                   PyModule_AddFunctions(module, fast_call_methods) ||
                   PyModule_AddFunctions(module, model_methods) ||
                   PyModule_AddFunctions(module, net_methods) ||
                   PyModule_AddFunctions(module, trainer_methods) ||
                   PyModule_AddStringConstant(module, "version", clmlp_version())))
        Py_CLEAR(module);
    return module;
}
