"""Writes ten batches and PyTorch's weights after ten Adam steps, for a hash grid and for a PINN.

tests/c/fields.c builds the same models. Each file is raw float32: the inputs of all batches, their
targets, and then each parameter. Run it with the path of libclmlp.so and PYTHONPATH=tools/bench.
"""

import ctypes
import sys
from pathlib import Path

import torch
from binding import HashGridOptions, Library
from neural_field_models import (
    apply_layers_with_torch,
    compute_burgers_loss_with_torch,
    create_neural_field_model,
    encode_hash_grid_with_torch,
    read_parameters,
)

STEP_COUNT, ROW_COUNT = 10, 37
# The first level has a row for each vertex, and the others hash them.
HASH_GRID_OPTIONS = HashGridOptions(ctypes.sizeof(HashGridOptions), 4, 2, 8, 3, 40)


def write_training_reference(library: Library, name: str, has_grid: bool) -> None:
    widths = (3, 12, 3) if has_grid else (2, 12, 9, 1)
    model = create_neural_field_model(
        library, widths, "Tanh", HASH_GRID_OPTIONS if has_grid else None
    )
    arrays = read_parameters(library, model, has_grid + 2 * (len(widths) - 1))
    if has_grid:
        arrays[0] = arrays[0].reshape(-1, HASH_GRID_OPTIONS.feature_count)
    parameters = [torch.from_numpy(array).double().requires_grad_() for array in arrays]
    optimisers = [torch.optim.Adam(parameters[has_grid:], 0.01, eps=1e-15)]
    if has_grid:
        optimisers.append(torch.optim.SparseAdam(parameters[:1], 0.01, eps=1e-15))
    torch.manual_seed(0)
    inputs, targets = (torch.rand(STEP_COUNT, ROW_COUNT, width) for width in (widths[0], 3))
    for x, y in zip(inputs.double(), targets.double()):
        if has_grid:
            features = encode_hash_grid_with_torch(
                x, parameters[0], HASH_GRID_OPTIONS, is_sparse=True
            )
            loss = (apply_layers_with_torch(features, parameters[1:], "Tanh") - y).square().mean()
        else:
            loss = compute_burgers_loss_with_torch(x, y, parameters, "Tanh", 10)
        loss.backward()
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
    values = torch.cat([t.detach().float().flatten() for t in (inputs, targets, *parameters)])
    values.numpy().tofile(Path(__file__).with_name("steps") / f"{name}.bin")


if __name__ == "__main__":
    host_library = Library(Path(sys.argv[1]), "host")
    write_training_reference(host_library, "hash_grid", has_grid=True)
    write_training_reference(host_library, "burgers", has_grid=False)
