"""Moves a run between PyTorch and wgpu-optim. docs/checkpoints.md shows this code."""

import json

import torch
from safetensors import safe_open
from safetensors.torch import save_file

SHARED_OPTIONS = ("lr", "betas", "eps", "weight_decay", "momentum", "alpha", "rho")


def to_wgpu(model: torch.nn.Module, optimizer: torch.optim.Optimizer, path: str) -> None:
    tensors: dict[str, torch.Tensor] = {}
    for name, param in model.named_parameters():
        # PyTorch's SGD and Muon count no steps; 1 says that their buffer has begun.
        state = {"param": param.detach(), "step": torch.tensor(1), **optimizer.state[param]}
        tensors |= {f"{key}/{name}": value.contiguous() for key, value in state.items()}
    options = {k: v for k, v in optimizer.param_groups[0].items() if k in SHARED_OPTIONS}
    group = {"name": "default", "rule": type(optimizer).__name__.lower(), "options": options}
    save_file(tensors, path, {"wgpu-optim": json.dumps({"version": 1, "groups": [group]})})


def from_wgpu(model: torch.nn.Module, optimizer: torch.optim.Optimizer, path: str) -> None:
    params = dict(model.named_parameters())
    with safe_open(path, "pt") as file:
        options = json.loads(file.metadata()["wgpu-optim"])["groups"][0]["options"]
        optimizer.param_groups[0] |= {k: v for k, v in options.items() if k in SHARED_OPTIONS}
        for key in file.keys():
            array, name = key.split("/", 1)
            if array == "param":
                params[name].data.copy_(file.get_tensor(key))
            else:
                optimizer.state[params[name]][array] = file.get_tensor(key).float()
    optimizer.load_state_dict(optimizer.state_dict())  # Moves the state to each parameter's device.
