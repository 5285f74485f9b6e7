/* Adds the parts of a divided sum without rounding errors of its own, by Knuth's TwoSum. The parts may be
 * much larger than any partial sum in the file's order, and so would those errors be. Follows common.cl.
 */
typedef struct {
    vec sum, error;
} compensated_sum;

INLINE compensated_sum add_compensated(compensated_sum total, vec term)
{
    const vec sum = total.sum + term, rounded_term = sum - total.sum;
    const compensated_sum result = {sum, total.error + ((total.sum - (sum - rounded_term)) + (term - rounded_term))};
    return result;
}

/* The error of an infinite sum is NaN. */
INLINE vec round_compensated_sum(compensated_sum total)
{
    return isnan(total.error) ? total.sum : total.sum + total.error;
}
