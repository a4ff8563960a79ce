"""Writes PyTorch's half of tests/fixtures: python tools/make_fixtures.py

Needs torch and safetensors.
"""

import json
from collections.abc import Callable
from pathlib import Path

import torch
from pytorch_checkpoint import from_wgpu, to_wgpu
from safetensors.torch import save_file
from torch.optim import lr_scheduler as lr

FIXTURES = Path(__file__).parent.parent / "tests" / "fixtures"
SHAPES = {"t0": (5, 7), "t1": (7,)}
METRICS = [3.0, 2.0, 1.99, 2.5, 2.1, 1.5, *[1.6] * 5, 4.0, *[3.0] * 18]


def runs() -> dict[str, torch.Tensor]:
    torch.manual_seed(0)
    out = {f"start/{name}": 0.1 * torch.randn(shape) for name, shape in SHAPES.items()}
    for step in range(10):
        out |= {f"grad/{step}/{name}": torch.randn(shape) for name, shape in SHAPES.items()}
        out[f"mask/{step}"] = (torch.rand(5) < 0.5).float()

    def new_model() -> torch.nn.ParameterDict:
        return torch.nn.ParameterDict({name: out[f"start/{name}"].clone() for name in SHAPES})

    def train(model: torch.nn.Module, scheduler: lr.LRScheduler, steps: range) -> None:
        for step in steps:
            for name, param in model.named_parameters():
                param.grad = out[f"grad/{step}/{name}"]
            scheduler.optimizer.step()
            scheduler.step()

    # This run has a schedule, and a tensor that is frozen until it has moved.
    unbroken = new_model()
    optimizer = torch.optim.AdamW(unbroken.parameters(), 0.01, (0.85, 0.99), weight_decay=0.2)
    scheduler = lr.ExponentialLR(optimizer, 0.9)
    train(torch.nn.ParameterDict({"t0": unbroken["t0"]}), scheduler, range(5))
    to_wgpu(unbroken, optimizer, 5, str(FIXTURES / "from_pytorch.safetensors"))
    train(unbroken, scheduler, range(5, 10))

    imported = new_model()
    optimizer = torch.optim.AdamW(imported.parameters())
    steps_taken = from_wgpu(imported, optimizer, str(FIXTURES / "v1_adamw.safetensors"))
    scheduler = lr.ExponentialLR(optimizer, 0.9)
    for _ in range(steps_taken):
        scheduler.step()
    train(imported, scheduler, range(5, 10))

    table = new_model()["t0"]
    sparse_adam = torch.optim.SparseAdam([table], lr=0.01, eps=1e-12)
    for step in range(10):
        table.grad = (out[f"grad/{step}/t0"] * out[f"mask/{step}"][:, None]).to_sparse(1)
        sparse_adam.step()

    for label, model in (("unbroken", unbroken), ("imported", imported)):
        out |= {f"{label}/{name}": param.detach() for name, param in model.named_parameters()}
    return out | {"sparse/t0": table.detach()}


def factors(make: Callable[[torch.optim.Optimizer], lr.LRScheduler]) -> list[float]:
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    scheduler = make(optimizer)
    found = []
    for metric in METRICS:
        found.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        if isinstance(scheduler, lr.ReduceLROnPlateau):
            scheduler.step(metric)
        else:
            scheduler.step()
    return found


def sequence(optimizer: torch.optim.Optimizer) -> lr.LRScheduler:
    phases = [
        lr.LinearLR(optimizer, 0.2, 1.0, 4),
        lr.ExponentialLR(optimizer, 0.9),
        lr.CosineAnnealingLR(optimizer, 14),
    ]
    return lr.SequentialLR(optimizer, phases, [5, 15])


def schedules() -> dict[str, list[float]]:
    makers: dict[str, Callable[[torch.optim.Optimizer], lr.LRScheduler]] = {
        "linear": lambda o: lr.LinearLR(o, 0.1, 0.8, 10),
        "cosine": lambda o: lr.CosineAnnealingLR(o, 29, 0.1),
        "restarts": lambda o: lr.CosineAnnealingWarmRestarts(o, 4, 1, 0.05),
        "growing_restarts": lambda o: lr.CosineAnnealingWarmRestarts(o, 3, 2),
        "step": lambda o: lr.StepLR(o, 7, 0.5),
        "exponential": lambda o: lr.ExponentialLR(o, 0.9),
        "polynomial": lambda o: lr.PolynomialLR(o, 20, 2.0),
        "one_cycle": lambda o: lr.OneCycleLR(o, 1.0, 30, cycle_momentum=False),
        "sequence": sequence,
        "plateau_min": lambda o: lr.ReduceLROnPlateau(o, "min", 0.5, 2, 0.01, "rel", 1, 0.1),
        "plateau_max": lambda o: lr.ReduceLROnPlateau(o, "max", 0.5, 2, 0.01, "rel", 1, 0.1),
    }
    return {"metrics": METRICS} | {name: factors(make) for name, make in makers.items()}


if __name__ == "__main__":
    save_file(runs(), FIXTURES / "pytorch_runs.safetensors")
    (FIXTURES / "pytorch_schedules.json").write_text(json.dumps(schedules()) + "\n")
