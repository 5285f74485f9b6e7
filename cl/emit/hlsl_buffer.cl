/* Unrolled loops over the buffer would be slow to compile. */
#define $name_ROLLED [loop]

#ifndef $name_BINDING
#define $name_BINDING register(t0)
#endif
StructuredBuffer<float> $name_weights : $name_BINDING;
