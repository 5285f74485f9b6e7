/* Unrolled loops over the buffer would be slow to compile. */
#if defined(VULKAN) && defined(GL_EXT_control_flow_attributes) && !defined(GL_ES)
#extension GL_EXT_control_flow_attributes : enable
#define $name_ROLLED [[dont_unroll]]
#else
#define $name_ROLLED
#endif

#ifndef $name_BINDING
#define $name_BINDING binding = 0
#endif
layout(std430, $name_BINDING) readonly buffer $name_buffer {
    float $name_weights[];
};
