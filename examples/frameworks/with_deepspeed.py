"""DeepSpeed with ZeRO stage 2, with `save_checkpoint` and `load_checkpoint`."""

import deepspeed
import torch
import toy

# On CPUs, DeepSpeed would compile an optional shared-memory all-reduce. Without it, the nodes need no C++ compiler.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False

options = toy.parser().parse_args()
config = {"train_micro_batch_size_per_gpu": toy.BATCH, "zero_optimization": {"stage": 2, "reduce_bucket_size": 10_000}}
torch.manual_seed(0)
model = toy.Model()
engine, *_ = deepspeed.initialize(model=model, optimizer=torch.optim.AdamW(model.parameters(), lr=1e-2), config=config)
engine.load_checkpoint(options.output_dir)

for step in range(engine.global_steps + 1, options.max_steps + 1):
    loss = engine(toy.batch(step).to(engine.device))["loss"]
    engine.backward(loss)
    engine.step()
    if engine.global_rank == 0:
        print(f"step {step} loss {loss.item():.4f}")
    if step % options.save_steps == 0:
        engine.save_checkpoint(options.output_dir)
torch.distributed.destroy_process_group()
