#include "formats/onnx/shape.h"

size_t clmlp_shape_multiply_sizes(const shape *dims, size_t start, size_t end)
{
    size_t count = 1;
    for (size_t i = start; i < end; i++)
        count = clmlp_multiply_saturating(count, dims->axes[i].size);
    return count;
}

size_t clmlp_shape_count_elements(const shape *dims)
{
    return clmlp_shape_multiply_sizes(dims, 0, dims->rank);
}

unsigned clmlp_shape_get_symbolic_dim_mask(const shape *dims)
{
    unsigned symbolic_dim_mask = 0;
    for (size_t i = 0; i < dims->rank; i++)
        symbolic_dim_mask |= dims->axes[i].symbolic_dim_mask;
    return symbolic_dim_mask;
}

void clmlp_shape_compute_strides(const shape *dims, int64_t *strides)
{
    for (size_t i = 0; i < dims->rank; i++)
        strides[i] = clmlp_shape_count_elements(dims)
                         ? (int64_t)clmlp_shape_multiply_sizes(dims, i + 1, dims->rank)
                         : 0;
}

void clmlp_shape_append_axis(onnx_importer *importer, shape *dims, axis new_axis)
{
    if (dims->rank == CLMLP_MAX_RANK)
        ABORT_IMPORT(importer, CLMLP_ERROR_LIMIT, "a tensor's rank exceeds the limit of %d",
                     CLMLP_MAX_RANK);
    dims->axes[dims->rank++] = new_axis;
}

size_t clmlp_shape_get_declared_batch_size(const onnx_importer *importer,
                                           unsigned symbolic_dim_mask)
{
    size_t product = 1;
    for (size_t i = 0; i < importer->batch_axis_count; i++)
        if (symbolic_dim_mask & (1U << i))
            product = clmlp_multiply_saturating(product, importer->declared_batch_axis_sizes[i]);
    return product;
}

bool clmlp_onnx_is_batch_size_one(const onnx_importer *importer)
{
    return importer->batch_axis_count == 1 && importer->declared_batch_axis_sizes[0] == 1;
}

void clmlp_shape_require_non_batch_axes(onnx_importer *importer, const shape *dims,
                                        unsigned axis_mask, const char *error_verb)
{
    for (size_t i = 0; i < dims->rank; i++)
        if ((axis_mask & (1U << i)) && dims->axes[i].symbolic_dim_mask)
            ABORT_CROSS_ROW_DEPENDENCY(importer, error_verb);
}

static bool are_symbolic_dims_ordered(const shape *dims)
{
    unsigned seen_mask = 0;
    for (size_t i = 0; i < dims->rank; i++) {
        unsigned symbolic_dim_mask = dims->axes[i].symbolic_dim_mask;
        if (symbolic_dim_mask && (symbolic_dim_mask & (~symbolic_dim_mask + 1)) <= seen_mask)
            return false;
        seen_mask |= symbolic_dim_mask;
    }
    return true;
}

void clmlp_shape_require_batch_axis_order(onnx_importer *importer, const shape *dims)
{
    if (!are_symbolic_dims_ordered(dims))
        ABORT_CROSS_ROW_DEPENDENCY(importer, "repeats or reorders");
}

static axis broadcast_axis(onnx_importer *importer, axis a, axis b)
{
    if (!b.symbolic_dim_mask && b.size == 1)
        return a;
    if ((!a.symbolic_dim_mask && a.size == 1) ||
        (a.symbolic_dim_mask == b.symbolic_dim_mask && a.size == b.size))
        return b;
    if ((a.symbolic_dim_mask || b.symbolic_dim_mask) && clmlp_onnx_is_batch_size_one(importer))
        return broadcast_axis(importer, (axis){a.size}, (axis){b.size});
    if (a.symbolic_dim_mask || b.symbolic_dim_mask)
        ABORT_CROSS_ROW_DEPENDENCY(importer, "broadcasts a feature axis against");
    ABORT_INVALID(importer, "axis sizes %zu and %zu cannot be broadcast together", a.size, b.size);
}

shape clmlp_shape_broadcast(onnx_importer *importer, const shape *a, const shape *b)
{
    shape result = a->rank >= b->rank ? *a : *b;
    const shape *shorter = a->rank >= b->rank ? b : a;
    axis *tail = result.axes + (result.rank - shorter->rank);
    for (size_t i = 0; i < shorter->rank; i++)
        tail[i] = broadcast_axis(importer, tail[i], shorter->axes[i]);
    clmlp_shape_require_batch_axis_order(importer, &result);
    return result;
}

/* Returns the product of the sizes of the axes before a symbolic dimension. A reshape keeps rows
 * independent if and only if it preserves this product for each symbolic dimension. */
static size_t count_elements_before(const shape *dims, unsigned symbolic_dim_bit)
{
    size_t i = 0;
    while (i < dims->rank && !(dims->axes[i].symbolic_dim_mask & symbolic_dim_bit))
        i++;
    return i < dims->rank ? clmlp_shape_multiply_sizes(dims, 0, i) : 0;
}

typedef struct reshape_constraints {
    const onnx_importer *importer;
    const shape *source;
    size_t inferred_axis;
    bool requires_unmerged_batch_axes; /* an axis with a symbolic dimension must have size 1 */
} reshape_constraints;

static bool infer_size_and_check_reshape(const reshape_constraints *constraints, shape *result)
{
    size_t count = clmlp_shape_count_elements(constraints->source);
    if (constraints->inferred_axis < result->rank) {
        size_t known_count = clmlp_shape_count_elements(result);
        if (known_count == 0 || count % known_count)
            return false;
        result->axes[constraints->inferred_axis].size = count / known_count;
    }
    for (size_t i = 0; i < result->rank; i++)
        if (constraints->requires_unmerged_batch_axes && result->axes[i].symbolic_dim_mask &&
            result->axes[i].size != 1)
            return false;
    for (unsigned symbolic_dim_bit = 1;
         symbolic_dim_bit < 1U << constraints->importer->batch_axis_count; symbolic_dim_bit *= 2)
        if (count_elements_before(constraints->source, symbolic_dim_bit) !=
            count_elements_before(result, symbolic_dim_bit))
            return false;
    return clmlp_shape_count_elements(result) == count && are_symbolic_dims_ordered(result);
}

/* A symbolic dimension that is missing from the target shape is a factor of the inferred axis, or
 * of a literal size that its declared size divides. Searches the candidate axes by backtracking. */
static bool assign_symbolic_dims(const reshape_constraints *constraints, shape *result,
                                 unsigned unassigned_mask, size_t first_axis)
{
    if (!unassigned_mask)
        return infer_size_and_check_reshape(constraints, result);
    unsigned symbolic_dim_bit = unassigned_mask & (~unassigned_mask + 1);
    size_t declared_size =
        clmlp_shape_get_declared_batch_size(constraints->importer, symbolic_dim_bit);
    for (size_t i = first_axis; i < result->rank; i++) {
        if (i != constraints->inferred_axis &&
            (!declared_size || result->axes[i].size % declared_size))
            continue;
        shape candidate = *result;
        candidate.axes[i].symbolic_dim_mask |= symbolic_dim_bit;
        candidate.axes[i].size /= i == constraints->inferred_axis ? 1 : declared_size;
        if (assign_symbolic_dims(constraints, &candidate, unassigned_mask - symbolic_dim_bit, i)) {
            *result = candidate;
            return true;
        }
    }
    return false;
}

static shape clear_symbolic_dims(shape dims)
{
    for (size_t i = 0; i < dims.rank; i++)
        dims.axes[i].symbolic_dim_mask = 0;
    return dims;
}

shape clmlp_shape_reshape(onnx_importer *importer, const shape *source, const shape *target,
                          size_t inferred_axis)
{
    unsigned unassigned_mask =
        clmlp_shape_get_symbolic_dim_mask(source) & ~clmlp_shape_get_symbolic_dim_mask(target);
    shape result = *target;
    if (assign_symbolic_dims(&(reshape_constraints){importer, source, inferred_axis, true}, &result,
                             unassigned_mask, 0))
        return result;
    shape concrete = clear_symbolic_dims(*source);
    result = clmlp_onnx_is_batch_size_one(importer) ? clear_symbolic_dims(*target) : *target;
    if (clmlp_onnx_is_batch_size_one(importer)
            ? infer_size_and_check_reshape(
                  &(reshape_constraints){importer, &concrete, inferred_axis}, &result)
            : assign_symbolic_dims(&(reshape_constraints){importer, source, inferred_axis}, &result,
                                   unassigned_mask, 0))
        return result;
    if (clmlp_shape_get_symbolic_dim_mask(source) && !clmlp_onnx_is_batch_size_one(importer))
        ABORT_CROSS_ROW_DEPENDENCY(importer, "reshapes across");
    ABORT_INVALID(importer, "the element count %zu does not match the target shape",
                  clmlp_shape_count_elements(source));
}
