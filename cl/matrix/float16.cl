/* Conversions for drivers that have the half type. Follows block.cl. */
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

INLINE uint pack_float16_pair(float2 values)
{
    return as_uint((half2)((half)values.x, (half)values.y));
}

INLINE float2 unpack_float16_pair(uint pair)
{
    return (float2)((float)as_half2(pair).x, (float)as_half2(pair).y);
}
