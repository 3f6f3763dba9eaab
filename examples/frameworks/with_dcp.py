"""Plain PyTorch: FSDP, with `torch.distributed.checkpoint`. Each rank saves its own shard."""

import os
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import toy
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

parser = toy.parser()
parser.add_argument("--resume_from_checkpoint")
options = parser.parse_args()

device = "cuda" if torch.cuda.is_available() else "cpu"
mesh = init_device_mesh(device, (int(os.environ["WORLD_SIZE"]),))
torch.manual_seed(0)
model = fully_shard(toy.Model(), mesh=mesh)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)


def state_at(step: int) -> dict[str, Any]:
    weights, moments = get_state_dict(model, optimizer)
    return {"model": weights, "optimizer": moments, "step": step}


done = 0
if options.resume_from_checkpoint:
    state = state_at(0)
    dcp.load(state, checkpoint_id=options.resume_from_checkpoint)
    set_state_dict(model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"])
    done = state["step"]

for step in range(done + 1, options.max_steps + 1):
    loss = model(toy.batch(step).to(device))["loss"]
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if dist.get_rank() == 0:
        print(f"step {step} loss {loss.item():.4f}")
    if step % options.save_steps == 0:
        dcp.save(state_at(step), checkpoint_id=options.output_dir / f"step-{step}")
dist.destroy_process_group()
