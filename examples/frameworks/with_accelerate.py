"""A training loop under Accelerate, with restarts and graceful stops."""

import resumable
import torch
import toy
from accelerate import Accelerator

options = toy.options()
accelerator = Accelerator(cpu=not torch.cuda.is_available())
model = toy.Model()
model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), lr=1e-2))

stop, checkpoint = resumable.Stop(), resumable.newest()
if checkpoint:
    accelerator.load_state(checkpoint)
step, stopping = resumable.step_of(checkpoint), False
toy.say("started", step, model)

while step < options.steps and not stopping:
    loss = model(toy.batch(step).to(accelerator.device))["loss"]
    accelerator.backward(loss)
    optimizer.step()
    optimizer.zero_grad()
    step, stopping = step + 1, stop.requested(accelerator.device)
    if stopping or step % options.save_every == 0 or step == options.steps:
        accelerator.save_state(resumable.folder_for(step))
        resumable.mark_complete(step)
        toy.say("saved", step, model)
        accelerator.print(f"step {step} loss {loss.item():.4f}")

if step >= options.steps:
    resumable.mark_done()
accelerator.end_training()
