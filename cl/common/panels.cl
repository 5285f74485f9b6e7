/* Reads weights that have clmlp_panel_layout.
 *
 * Defines  FLOAT16_WEIGHTS, BFLOAT16_WEIGHTS or INT8_WEIGHTS gives the type of the weights, though not of the bias.
 *          Follows elementary.cl.
 */
#if FLOAT16_WEIGHTS
#define LOAD_WEIGHTS(address) VECTOR_NAME(vload_half)(0, (__global const half *)(address))
#elif BFLOAT16_WEIGHTS
#define LOAD_WEIGHTS(address) AS_VEC(VECTOR_NAME(convert_uint)(*(address)) << 16)
#elif INT8_WEIGHTS
#define LOAD_WEIGHTS(address) VECTOR_NAME(convert_float)(*(address))
#else
#define LOAD_WEIGHTS(address) (*(address))
#endif

#if FLOAT16_WEIGHTS || BFLOAT16_WEIGHTS
typedef VECTOR_NAME(ushort) weight_vector;
#define COUNT_PANEL_ROWS(input_width) (1 + DIVIDE_UP(input_width, 2))
#elif INT8_WEIGHTS
typedef VECTOR_NAME(char) weight_vector;
#define COUNT_PANEL_ROWS(input_width) (1 + DIVIDE_UP(input_width, 4))
#else
typedef vec weight_vector;
#define COUNT_PANEL_ROWS(input_width) (1 + (input_width))
#endif
