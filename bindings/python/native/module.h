/* The functions of the module clmlp._native, which _native.pyi describes. */
#ifndef CLMLP_PYTHON_MODULE_H
#define CLMLP_PYTHON_MODULE_H

#include "convert.h"

#define POSITIONAL_METHOD(name)                                                                    \
    {                                                                                              \
#name, name, METH_VARARGS, NULL                                                            \
    }
#define KEYWORD_METHOD(name)                                                                       \
    {                                                                                              \
#name, (PyCFunction)(void (*)(void))(name), METH_VARARGS | METH_KEYWORDS, NULL             \
    }
#define FAST_METHOD(name)                                                                          \
    {                                                                                              \
#name, (PyCFunction)(void (*)(void))(name), METH_FASTCALL, NULL                            \
    }

extern PyMethodDef device_methods[];
extern PyMethodDef fast_call_methods[];
extern PyMethodDef model_methods[];
extern PyMethodDef net_methods[];
extern PyMethodDef trainer_methods[];

PyMODINIT_FUNC PyInit__native(void); /* NOLINT(cert-dcl37-c,cert-dcl51-cpp) */

#endif
