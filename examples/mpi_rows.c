/* Data-parallel training and inference: each MPI rank opens a device and gets a shard of the rows.
 * Usage: mpirun -n 2 mpi-rows */
#include "example.h"

#include <clmlp/train.h>
#include <mpi.h>

enum {
    TOTAL_ROW_COUNT = 1001,
    STEP_COUNT = 200,
    MAX_RANK_COUNT = TOTAL_ROW_COUNT,
    MAX_DEVICE_COUNT = 64
};

/* Assigns a node's GPUs to its ranks round-robin. Without a GPU, all use the default device. */
static clmlp_device *open_rank_device(void)
{
    MPI_Comm node_communicator;
    int local_rank;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node_communicator);
    MPI_Comm_rank(node_communicator, &local_rank);
    MPI_Comm_free(&node_communicator);

    static clmlp_device_info devices[MAX_DEVICE_COUNT];
    size_t device_count;
    size_t gpu_indices[MAX_DEVICE_COUNT];
    size_t gpu_count = 0;
    check_status(clmlp_device_list(devices, MAX_DEVICE_COUNT, &device_count, &err));
    for (size_t i = 0; i < device_count && i < MAX_DEVICE_COUNT; i++)
        if (devices[i].kind == CLMLP_DEVICE_GPU && devices[i].usable)
            gpu_indices[gpu_count++] = i;
    char selector[32] = "";
    if (gpu_count)
        snprintf(selector, sizeof selector, "%zu", gpu_indices[(size_t)local_rank % gpu_count]);
    clmlp_device *device;
    check_status(clmlp_device_open(selector, &device, &err));
    return device;
}

/* All ranks use the same seed and apply the same gradient, so their models stay identical. */
static clmlp_model *train_data_parallel(clmlp_device *device, const clmlp_examples *shard)
{
    clmlp_model *model;
    clmlp_trainer *trainer;
    check_status(clmlp_model_create(2, &model, &err));
    check_status(
        clmlp_model_add_random_dense(model, 8, CLMLP_TANH, CLMLP_INITIALISE_AUTO, 1, &err));
    check_status(
        clmlp_model_add_random_dense(model, 1, CLMLP_SIGMOID, CLMLP_INITIALISE_AUTO, 1, &err));
    clmlp_trainer_options options = {sizeof options, CLMLP_LOSS_BINARY_CROSS_ENTROPY,
                                     .learning_rate = 0.05};
    check_status(clmlp_trainer_create(device, model, &options, &trainer, &err));
    clmlp_model_destroy(model);

    size_t gradient_length = clmlp_trainer_describe(trainer).trained;
    float *gradient = malloc(gradient_length * sizeof *gradient);
    for (int step = 0; gradient && step < STEP_COUNT; step++) {
        check_status(clmlp_trainer_gradient(trainer, shard, NULL, &err));
        check_status(clmlp_trainer_read_gradient(trainer, gradient, gradient_length, &err));
        /* The gradient is a mean over the shard, so weight it by the shard's fraction of rows. */
        for (size_t i = 0; i < gradient_length; i++)
            gradient[i] *= (float)shard->rows / TOTAL_ROW_COUNT;
        MPI_Allreduce(MPI_IN_PLACE, gradient, (int)gradient_length, MPI_FLOAT, MPI_SUM,
                      MPI_COMM_WORLD);
        check_status(clmlp_trainer_write_gradient(trainer, gradient, gradient_length, &err));
        check_status(clmlp_trainer_apply(trainer, &err));
    }
    check_status(clmlp_trainer_model(trainer, &model, &err));
    clmlp_trainer_destroy(trainer);
    free(gradient);
    return model;
}

int main(int argc, char **argv)
{
    int rank;
    int rank_count;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    if (rank_count > MAX_RANK_COUNT)
        MPI_Abort(MPI_COMM_WORLD, 1);

    static int row_counts[MAX_RANK_COUNT];
    static int row_offsets[MAX_RANK_COUNT];
    for (int i = 0; i < rank_count; i++) {
        row_offsets[i] = TOTAL_ROW_COUNT * i / rank_count;
        row_counts[i] = TOTAL_ROW_COUNT * (i + 1) / rank_count - row_offsets[i];
    }
    static float all_inputs[TOTAL_ROW_COUNT][2];
    static float all_predictions[TOTAL_ROW_COUNT];
    static float inputs[TOTAL_ROW_COUNT][2];
    static float targets[TOTAL_ROW_COUNT];
    for (int i = 0; rank == 0 && i < TOTAL_ROW_COUNT; i++) {
        all_inputs[i][0] = (float)(i % 3 == 0);
        all_inputs[i][1] = (float)(i % 2);
    }

    MPI_Datatype row_type;
    MPI_Type_contiguous(2, MPI_FLOAT, &row_type);
    MPI_Type_commit(&row_type);
    MPI_Scatterv(all_inputs, row_counts, row_offsets, row_type, inputs, row_counts[rank], row_type,
                 0, MPI_COMM_WORLD);
    size_t row_count = (size_t)row_counts[rank];
    for (size_t i = 0; i < row_count; i++)
        targets[i] = (float)(inputs[i][0] != inputs[i][1]);
    clmlp_device *device = open_rank_device();
    const clmlp_examples shard = {CLMLP_FLOAT32, (const void *[]){inputs}, targets, row_count};
    clmlp_model *model = train_data_parallel(device, &shard);

    clmlp_net *net;
    static float predictions[TOTAL_ROW_COUNT];
    check_status(clmlp_net_create(device, model, NULL, &net, &err));
    check_status(clmlp_net_run(net, inputs[0], predictions, row_count, &err));
    MPI_Gatherv(predictions, row_counts[rank], MPI_FLOAT, all_predictions, row_counts, row_offsets,
                MPI_FLOAT, 0, MPI_COMM_WORLD);

    int correct_count = 0;
    for (int i = 0; i < TOTAL_ROW_COUNT; i++)
        correct_count += (all_predictions[i] > 0.5F) == (all_inputs[i][0] != all_inputs[i][1]);
    if (rank == 0)
        printf("%d of %d XOR predictions are correct on %d ranks\n", correct_count, TOTAL_ROW_COUNT,
               rank_count);

    MPI_Type_free(&row_type);
    clmlp_net_destroy(net);
    clmlp_model_destroy(model);
    clmlp_device_destroy(device);
    MPI_Finalize();
    return 0;
}
