"""Moves a run between PyTorch and wgpu-optim. docs/checkpoints.md shows this code."""

import json

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch.nn import Module
from torch.optim import Optimizer

SHARED_OPTIONS = ("lr", "betas", "eps", "weight_decay", "momentum", "alpha", "rho")


def to_wgpu(model: Module, optimizer: Optimizer, steps_taken: int, path: str) -> None:
    tensors: dict[str, torch.Tensor] = {}
    for name, param in model.named_parameters():
        state = optimizer.state.get(param, {})
        # PyTorch's SGD and Muon count no steps.
        state = {"param": param.data, "step": torch.tensor(steps_taken if state else 0), **state}
        tensors |= {f"{key}/{name}": value.contiguous() for key, value in state.items()}
    group = optimizer.param_groups[0]
    options = {key: value for key, value in group.items() if key in SHARED_OPTIONS}
    options["lr"] = group.get("initial_lr", group["lr"])  # The rate before any schedule.
    saved = {"name": "default", "rule": type(optimizer).__name__.lower(), "options": options}
    manifest = {"version": 1, "groups": [saved], "schedule": {"step": steps_taken}}
    save_file(tensors, path, {"wgpu-optim": json.dumps(manifest)})


def from_wgpu(model: Module, optimizer: Optimizer, path: str) -> int:
    """Returns the steps taken. Make any scheduler afterwards, and step it that often."""
    params = dict(model.named_parameters())
    with safe_open(path, "pt") as file:
        manifest = json.loads(file.metadata()["wgpu-optim"])
        options = manifest["groups"][0]["options"]
        optimizer.param_groups[0] |= {k: v for k, v in options.items() if k in SHARED_OPTIONS}
        for key in file.keys():
            array, name = key.split("/", 1)
            if array == "param":
                params[name].data.copy_(file.get_tensor(key))
            elif "." in array:
                raise ValueError(f"{key} is 8-bit state; load the file into f32 state and save it")
            elif array != "ema" and file.get_tensor(f"step/{name}") > 0:
                optimizer.state[params[name]][array] = file.get_tensor(key).float()
    optimizer.load_state_dict(optimizer.state_dict())  # Moves the state to each parameter's device.
    return int(manifest["schedule"]["step"])
