/* Loads or stores the rows of a tile for a step whose array the kernel has selected.
 *
 * Defines  Follows table/steps.cl.
 */
INLINE void transfer_step_value(SCRATCH_ADDRESS_SPACE vec *value, uint width, __global real *buffer, ulong4 layout,
                                size_t first_row, uint row_count, const bool is_store)
{
    __global real *array = buffer + layout.x + first_row * layout.y;
    if (is_store)
        store_value(value, array, width, layout.y, layout.z, width, row_count);
    else
        load_value(value, array, width, layout.y, layout.z, width, row_count);
}
