"""A training loop under Accelerate, with `save_state` and `load_state`."""

from pathlib import Path

import torch
import toy
from accelerate import Accelerator
from accelerate.utils import set_seed

parser = toy.parser()
parser.add_argument("--resume_from_checkpoint", type=Path)
options = parser.parse_args()

set_seed(0)
accelerator = Accelerator(cpu=not torch.cuda.is_available())
model = toy.Model()
model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), lr=1e-2))

done = 0
if options.resume_from_checkpoint:
    accelerator.load_state(options.resume_from_checkpoint)
    done = int(options.resume_from_checkpoint.name.removeprefix("step_"))

for step in range(done + 1, options.max_steps + 1):
    loss = model(toy.batch(step).to(accelerator.device))["loss"]
    accelerator.backward(loss)
    optimizer.step()
    optimizer.zero_grad()
    accelerator.print(f"step {step} loss {loss.item():.4f}")
    if step % options.save_steps == 0:
        accelerator.save_state(options.output_dir / f"step_{step}")
accelerator.end_training()
