#include "train/matrix_gradient.h"

#include "kernels/matrix/match.h"
#include "kernels/matrix/source.h"

DECLARE_EMBEDDED_SOURCE(train_gemm_table);
DECLARE_EMBEDDED_SOURCE(train_matrix_gradient);
DECLARE_EMBEDDED_SOURCE(train_outer_products);

enum { MAX_WARP_COUNT = 8, ACCUMULATOR_REGISTER_COUNT = 64 };

/* The definitions of cl/train/matrix_gradient.cl. */
typedef struct gradient_tiling {
    clmlp_matrix_config config;
    size_t column_block_count;
    size_t k_steps_per_chunk;
    size_t tile_height;
    size_t tile_width;
} gradient_tiling;

size_t clmlp_count_local_matrix_bytes(const clmlp_matrix_config *config, size_t row_count,
                                      size_t column_count)
{
    enum { PADDING_WORDS = 4 };
    size_t word_row_count = config->arithmetic == ARITHMETIC_FLOAT32 ? row_count : row_count / 2;
    return word_row_count *
           (clmlp_count_hi_lo_parts(config->arithmetic) * column_count + PADDING_WORDS) *
           sizeof(uint32_t);
}

static gradient_tiling choose_tiling(clmlp_profile profile)
{
    gradient_tiling s = {clmlp_make_matrix_config(&profile)};
    clmlp_matrix_config *c = &s.config;
    size_t block_count = ACCUMULATOR_REGISTER_COUNT / clmlp_count_registers_per_block(c);
    s.column_block_count = block_count >= 8 ? 4 : 2;
    c->row_block_count = block_count / s.column_block_count;
    s.tile_width = 2 * s.column_block_count * MATRIX_BLOCK_WIDTH;
    /* Two work-groups should fit a core. */
    profile.caps.extended_local_memory_bytes = 0;
    /* A second step pays only where a lane has the registers for its operands. */
    size_t max_k_steps_per_chunk = clmlp_count_registers_per_weight_block(c) <= 8 ? 2 : 1;
    for (c->warp_count = MAX_WARP_COUNT; c->warp_count >= 2; c->warp_count /= 2) {
        s.tile_height = c->warp_count / 2 * c->row_block_count * c->unit->block_rows;
        for (s.k_steps_per_chunk = max_k_steps_per_chunk; s.k_steps_per_chunk;
             s.k_steps_per_chunk--) {
            c->local_tile_bytes = clmlp_count_local_matrix_bytes(
                c, s.k_steps_per_chunk * MATRIX_BLOCK_WIDTH, s.tile_height + s.tile_width);
            if (clmlp_get_matrix_work_group_size(c) <=
                    clmlp_min(MAX_MATRIX_WORK_GROUP_SIZE, profile.caps.max_work_group_size) &&
                c->local_tile_bytes <= clmlp_get_local_memory_limit(&profile, c))
                return s;
        }
    }
    c->warp_count = 0;
    return s;
}

clmlp_train_config clmlp_choose_matrix_gradient_config(const clmlp_profile *profile)
{
    enum { LANE_COUNT = 4 };
    const gradient_tiling s = choose_tiling(*profile);
    return (clmlp_train_config){CLMLP_FLOAT32, LANE_COUNT,
                                clmlp_get_matrix_work_group_size(&s.config), s.tile_height,
                                s.tile_width / LANE_COUNT};
}

char *clmlp_generate_matrix_gradient_source(const clmlp_profile *profile)
{
    clmlp_string_builder source = {0};
    const gradient_tiling s = choose_tiling(*profile);
    WRITE_DEFINITIONS(&source, {"B_BLOCK_COUNT", s.column_block_count},
                      {"K_STEPS_PER_CHUNK", s.k_steps_per_chunk},
                      {"LOCAL_VECTOR_COUNT", s.config.local_tile_bytes / sizeof(uint32_t[4])});
    clmlp_write_matrix_library(&source, &s.config);
    clmlp_string_append(&source, "%s%s%s", clmlp_cl_train_outer_products, clmlp_cl_train_gemm_table,
                        clmlp_cl_train_matrix_gradient);
    return source.data;
}
