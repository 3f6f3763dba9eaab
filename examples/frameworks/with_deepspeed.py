"""DeepSpeed with ZeRO stage 2, with restarts and graceful stops."""

import deepspeed
import resumable
import torch
import toy

# On CPUs, DeepSpeed would compile an optional shared-memory all-reduce. Without it, the nodes need no C++ compiler.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False

options = toy.options()
config = {"train_micro_batch_size_per_gpu": toy.BATCH, "zero_optimization": {"stage": 2, "reduce_bucket_size": 10_000}}
model = toy.Model()
engine, *_ = deepspeed.initialize(model=model, optimizer=torch.optim.AdamW(model.parameters(), lr=1e-2), config=config)

stop, checkpoint = resumable.Stop(), resumable.newest()
if checkpoint:
    engine.load_checkpoint(resumable.OUTPUT, tag=checkpoint.name)
step, stopping = engine.global_steps, False
toy.say("started", step, model)

while step < options.steps and not stopping:
    loss = engine(toy.batch(step).to(engine.device))["loss"]
    engine.backward(loss)
    engine.step()
    step, stopping = engine.global_steps, stop.requested(engine.device)
    if stopping or step % options.save_every == 0 or step == options.steps:
        engine.save_checkpoint(resumable.OUTPUT, tag=resumable.folder_for(step).name)
        resumable.mark_complete(step)
        toy.say("saved", step, model)
        print(f"step {step} loss {loss.item():.4f}")

if step >= options.steps:
    resumable.mark_done()
torch.distributed.destroy_process_group()
