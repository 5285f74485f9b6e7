/* Reductions, one element at a time and lane by lane. Follows functions.cl. */

#define IS_SUM_OF_SQUARES(kind) ((kind) == REDUCE_L2_NORM || (kind) == REDUCE_RMS)

/* Squares overflow and underflow long before their root does. A sum outside these bounds is
 * computed again from scaled elements. */
#if FLOAT64
#define MIN_SUM_OF_SQUARES 0x1p-900
#define MAX_SUM_OF_SQUARES DBL_MAX
#define RESCALING_FACTOR 0x1p600
#else
#define MIN_SUM_OF_SQUARES 7.888609e-31f /* 2^-100 */
#define MAX_SUM_OF_SQUARES FLT_MAX
#define RESCALING_FACTOR 1.2089258e+24f /* 2^80 */
#endif

/* Returns 1 for a sum of squares that is in range. */
INLINE vec get_rescaling_factor(vec total)
{
    return SELECT(total > MAX_SUM_OF_SQUARES, ONE / RESCALING_FACTOR,
                  SELECT(total < MIN_SUM_OF_SQUARES, ONE * RESCALING_FACTOR, ONE));
}

INLINE vec get_reduction_term(uint kind, vec x)
{
    return IS_SUM_OF_SQUARES(kind) ? x * x : x;
}

INLINE vec combine_terms(uint kind, vec a, vec b)
{
    return kind == REDUCE_MAX || kind == REDUCE_ARGMAX ? fn_max(a, b) : a + b;
}

/* Adds the element at `index`, which is above 0. */
INLINE void accumulate_element(uint kind, vec *total, vec *max_index, vec x, uint index)
{
    if (kind == REDUCE_ARGMAX)
        *max_index = SELECT(x > *total, BROADCAST((real)index), *max_index);
    *total = combine_terms(kind, *total, get_reduction_term(kind, x));
}

INLINE vec finish_reduction(uint kind, vec total, vec max_index, uint count, vec scale)
{
    if (kind == REDUCE_ARGMAX)
        return SELECT(total != total, -ONE, max_index);
    total = kind == REDUCE_MEAN || kind == REDUCE_RMS ? total / (real)count : total;
    return IS_SUM_OF_SQUARES(kind) ? sqrt(total) / scale : total;
}
