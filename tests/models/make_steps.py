"""Writes a small model, its training data, and its weights after ten PyTorch optimiser steps."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn, optim
from torch.nn import functional

OUTPUT_DIRECTORY = Path(__file__).with_name("steps")
STEP_COUNT, ROW_COUNT = 10, 37


def compute_constant_factor(step: int) -> float:
    return 1


def compute_linear_warmup_factor(step: int) -> float:
    return (step + 1) / 3 if step < 3 else 1 - (step - 3) / (STEP_COUNT - 3)


def compute_cosine_factor(step: int) -> float:
    return (1 + math.cos(math.pi * step / STEP_COUNT)) / 2


# Maps command options to (loss, optimiser class, its settings, schedule, max gradient norm).
CASES: dict[str, tuple[Any, ...]] = {
    "mse sgd --rate 0.05 --momentum 0.9 --weight-decay 0.01 --schedule constant": (
        functional.mse_loss,
        optim.SGD,
        {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.01},
        compute_constant_factor,
        math.inf,
    ),
    "l1 adam --rate 0.02 --schedule linear --warmup 3": (
        functional.l1_loss,
        optim.Adam,
        {"lr": 0.02},
        compute_linear_warmup_factor,
        math.inf,
    ),
    "huber sgd --rate 0.5 --clip 0.2": (
        functional.huber_loss,
        optim.SGD,
        {"lr": 0.5},
        compute_cosine_factor,
        0.2,
    ),
    "binary-cross-entropy adam --rate 0.02 --weight-decay 0.05 --schedule constant": (
        functional.binary_cross_entropy_with_logits,
        optim.Adam,
        {"lr": 0.02, "weight_decay": 0.05},
        compute_constant_factor,
        math.inf,
    ),
    "cross-entropy adamw --rate 0.02 --weight-decay 0.1 --schedule constant": (
        functional.cross_entropy,
        optim.AdamW,
        {"lr": 0.02, "weight_decay": 0.1},
        compute_constant_factor,
        math.inf,
    ),
}


def make_model() -> nn.Module:
    torch.manual_seed(0)
    norm = nn.LayerNorm(12)
    return nn.Sequential(
        nn.Linear(5, 12), nn.ReLU(), norm, nn.Linear(12, 9), nn.Tanh(), nn.Linear(9, 3)
    )


def main() -> None:
    model = make_model()
    x = torch.randn(ROW_COUNT, 5)
    torch.onnx.export(
        model,
        (x,),
        OUTPUT_DIRECTORY / "model.onnx",
        dynamo=False,
        input_names=["x"],
        dynamic_axes={"x": {0: "rows"}},
    )
    arrays = {"x": x}
    for options, (
        compute_loss,
        optimiser_class,
        settings,
        compute_rate_factor,
        max_gradient_norm,
    ) in CASES.items():
        model = make_model()
        y = (
            torch.randint(3, (ROW_COUNT,))
            if compute_loss is functional.cross_entropy
            else torch.randn(ROW_COUNT, 3)
        )
        y = y.sigmoid() if options.startswith("binary") else y
        trainable_parameters = {name: p for name, p in model.named_parameters() if p.requires_grad}
        optimiser = optimiser_class(trainable_parameters.values(), **settings)
        scheduler = optim.lr_scheduler.LambdaLR(optimiser, compute_rate_factor)
        for _ in range(STEP_COUNT):
            optimiser.zero_grad()
            compute_loss(model(x), y).backward()
            nn.utils.clip_grad_norm_(trainable_parameters.values(), max_gradient_norm)
            optimiser.step()
            scheduler.step()
        arrays[f"{options}/y"] = y
        arrays |= {f"{options}/{name}": p.detach() for name, p in model.named_parameters()}
    np.savez(
        OUTPUT_DIRECTORY / "steps.npz",
        allow_pickle=False,
        **{k: v.numpy() for k, v in arrays.items()},
    )


if __name__ == "__main__":
    main()
