#include "emit/language.h"

#include "base/memory.h"

#include <string.h>

/* cl/emit/meson.build embeds these. */
extern const char clmlp_cl_emit_glsl_buffer[], clmlp_cl_emit_hlsl_buffer[],
    clmlp_cl_emit_c_prologue[], clmlp_cl_emit_c_epilogue[], clmlp_cl_emit_opencl_float64_prologue[];
extern const char clmlp_cl_emit_opencl_float32[], clmlp_cl_emit_opencl_float64[],
    clmlp_cl_emit_c_float32[], clmlp_cl_emit_c_float64[], clmlp_cl_emit_cuda_float32[],
    clmlp_cl_emit_cuda_float64[], clmlp_cl_emit_glsl_float32[], clmlp_cl_emit_hlsl_float32[];

enum {
    MAX_CONSTANT_BYTES = 64 << 10, /* all that OpenCL and Direct3D guarantee */
    MAX_STATIC_BYTES = 64 << 20    /* a compiler needs gigabytes for more literals */
};

#define COMMON_KEYWORDS                                                                            \
    "main void float double int bool const struct if else for while do switch case default "       \
    "break continue return true false "
#define C_KEYWORDS                                                                                 \
    COMMON_KEYWORDS "auto char enum extern goto inline long register restrict short signed "       \
                    "sizeof static typedef union unsigned volatile "
#define SHADER_KEYWORDS COMMON_KEYWORDS "in out inout uniform uint half precise sample shared "

#define C_SYNTAX_FIELDS                                                                            \
    .input_qualifier = "const ", .output_qualifier = "", .const_variable_qualifier = "const ",     \
    .array_initialiser_delimiters = {"{", "}"}, .boolean_literals = {"0", "1"}
/* glslang copies a const array for each access with a variable index. Not every compiler accepts a
 * bit cast in a constant's initialiser. */
#define SHADER_SYNTAX_FIELDS                                                                       \
    .input_qualifier = "in ", .output_qualifier = "out ", .const_variable_qualifier = "",          \
    .uint_type = "uint", .has_constructor_casts = true, .inlines_weights_as_literals = true,       \
    .boolean_literals = {"false", "true"}, .infinity_expression = "(1.0f / 0.0f)",                 \
    .nan_expression = "(0.0f / 0.0f)"

static const clmlp_syntax syntaxes[] = {
    [CLMLP_LANGUAGE_OPENCL] =
        {
            .language_name = "OpenCL C",
            .float32_library_source = clmlp_cl_emit_opencl_float32,
            .float64_library_source = clmlp_cl_emit_opencl_float64,
            .reserved_names = C_KEYWORDS "kernel global local constant private uint half",
            .float64_prologue = clmlp_cl_emit_opencl_float64_prologue,
            .signature_prefix = "static inline __attribute__((unused)) void $name",
            .weight_array_qualifier = "__constant",
            .max_embedded_weight_bytes = MAX_CONSTANT_BYTES,
            .weights_parameter_name = "packed",
            .weights_parameter_qualifier = "__global const",
            C_SYNTAX_FIELDS,
            .uint_type = "uint",
            .infinity_expression = "INFINITY",
            .nan_expression = "NAN",
            .unroll_hint = "#pragma unroll",
        },
    [CLMLP_LANGUAGE_C] =
        {
            .language_name = "C",
            .float32_library_source = clmlp_cl_emit_c_float32,
            .float64_library_source = clmlp_cl_emit_c_float64,
            .reserved_names = C_KEYWORDS,
            .prologue = clmlp_cl_emit_c_prologue,
            .signature_prefix = "static void $name_evaluate",
            .epilogue = clmlp_cl_emit_c_epilogue,
            .weight_array_qualifier = "$name_ALIGNED static const",
            .max_embedded_weight_bytes = MAX_STATIC_BYTES,
            .weights_parameter_name = "weights",
            .weights_parameter_qualifier = "const",
            C_SYNTAX_FIELDS,
            .uint_type = "uint32_t",
            .infinity_expression = "INFINITY",
            .nan_expression = "NAN",
            .targets_cpu_vectoriser = true,
        },
    [CLMLP_LANGUAGE_CUDA] =
        {
            .language_name = "CUDA",
            .float32_library_source = clmlp_cl_emit_cuda_float32,
            .float64_library_source = clmlp_cl_emit_cuda_float64,
            .reserved_names = C_KEYWORDS "class new delete this operator template namespace",
            .signature_prefix = "__device__ inline void $name",
            .weight_array_qualifier = "static __device__ __align__(16) const",
            .max_embedded_weight_bytes = MAX_STATIC_BYTES,
            .weights_parameter_name = "weights",
            .weights_parameter_qualifier = "const",
            C_SYNTAX_FIELDS,
            .uint_type = "unsigned",
            .infinity_expression = "(1.0f / 0.0f)",
            .nan_expression = "(0.0f / 0.0f)",
            .unroll_hint = "#pragma unroll",
        },
    [CLMLP_LANGUAGE_GLSL] =
        {
            .language_name = "GLSL",
            .float32_library_source = clmlp_cl_emit_glsl_float32,
            .reserved_names = SHADER_KEYWORDS "gl input output buffer filter layout flat smooth",
            .signature_prefix = "void $name",
            .weight_array_qualifier = "const",
            .array_initialiser_delimiters = {"float[](", ")"},
            .max_embedded_weight_bytes = MAX_CONSTANT_BYTES,
            .weights_buffer_template = clmlp_cl_emit_glsl_buffer,
            SHADER_SYNTAX_FIELDS,
        },
    [CLMLP_LANGUAGE_HLSL] =
        {
            .language_name = "HLSL",
            .float32_library_source = clmlp_cl_emit_hlsl_float32,
            .reserved_names = SHADER_KEYWORDS "static linear point line vector matrix texture",
            .signature_prefix = "void $name",
            .weight_array_qualifier = "static const",
            .array_initialiser_delimiters = {"{", "}"},
            .max_embedded_weight_bytes = MAX_CONSTANT_BYTES,
            .weights_buffer_template = clmlp_cl_emit_hlsl_buffer,
            SHADER_SYNTAX_FIELDS,
            .unroll_hint = "[unroll]",
            .has_function_scope_loop_variables = true,
        },
};

static bool is_reserved_name(const clmlp_syntax *syntax, const char *name)
{
    for (const char *word = syntax->reserved_names; *word; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        if (strlen(name) == length && strncmp(word, name, length) == 0)
            return true;
        word += length;
    }
    return false;
}

clmlp_status clmlp_find_syntax(clmlp_language language, clmlp_type precision, const char *name,
                               const clmlp_syntax **out, clmlp_error *err)
{
    if ((size_t)language >= CLMLP_ARRAY_LENGTH(syntaxes))
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "invalid options->language %d: expected a value of clmlp_language",
                          (int)language);
    const clmlp_syntax *syntax = *out = &syntaxes[language];
    size_t length = strspn(name, IDENTIFIER_CHARACTERS);
    if (length == 0 || length > MAX_NAME_LENGTH || name[length] || *name <= '9')
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "'%.100s' is not a name of up to %d letters, digits and underscores",
                          name, MAX_NAME_LENGTH);
    if (is_reserved_name(syntax, name) ||
        (language == CLMLP_LANGUAGE_GLSL && strncmp(name, "gl_", strlen("gl_")) == 0))
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "the name '%s' is reserved in %s", name,
                          syntax->language_name);
    if (precision == CLMLP_FLOAT64 && !syntax->float64_library_source)
        return CLMLP_FAIL(err, CLMLP_ERROR_UNSUPPORTED,
                          "%s has no float64 functions. Set the precision option to float32 "
                          "(--precision float32)",
                          syntax->language_name);
    return CLMLP_OK;
}
